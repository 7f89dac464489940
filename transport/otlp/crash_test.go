package otlp_test

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// childRole, if set, makes the test binary act as a child process.
const childRole = "HOLDFAST_TEST_CHILD"

var childRoles = map[string]func(args []string) error{"export": exportUntilKilled}

func runChild(role string) {
	if err := childRoles[role](os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func child(t *testing.T, role string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), childRole+"="+role)
	return cmd
}

const (
	itemsPerBatch = 5
	idsPerChild   = 100_000
)

// exportUntilKilled prints the first id of each batch that it was told is safe.
func exportUntilKilled(args []string) error {
	url, dir := args[0], args[1]
	first, err := strconv.Atoi(args[2])
	if err != nil {
		return err
	}
	// Each signal has both kinds of spool in turn, and each finds what the other left.
	run, withSpool := first/idsPerChild, otlp.WithSpool
	if run%2 == 1 {
		withSpool = otlp.WithSharedSpool
	}
	exp, err := signals[run%3].open(otlp.WithEndpoint(url), withSpool(dir),
		otlp.WithAnswerWait(5*time.Millisecond), otlp.WithPolicy(resilience.Forever().Base(time.Millisecond).Cap(10*time.Millisecond)))
	if err != nil {
		return err
	}
	for id := first; id < first+idsPerChild; id += itemsPerBatch {
		if err := exp.send(context.Background(), upTo(id, id+itemsPerBatch), strings.Repeat("x", 2000)); err != nil {
			return err
		}
		fmt.Println(id)
	}
	return nil
}

func TestKilledAtAnyMoment(t *testing.T) {
	collector, dir := startCollector(t, otlptest.CountOnly()), t.TempDir()
	arrivals := newTally()
	accept := func(req otlptest.Request) otlptest.Reply {
		arrivals.add(idsIn(req))
		return otlptest.Accept()
	}
	collector.Decide(func(req otlptest.Request) otlptest.Reply {
		switch rand.N(8) {
		case 0:
			return unavailable
		case 1:
			return otlptest.Reset().After(10 * time.Millisecond)
		}
		return accept(req)
	})

	var promised []int
	random, kills := rand.New(rand.NewPCG(1, 1)), check.Scale(2, 6, 100)
	for run := range kills {
		cmd := child(t, "export", collector.URL(), dir, strconv.Itoa(run*idsPerChild))
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.StdoutPipe()
		check.NoError(t, err)
		check.NoError(t, cmd.Start())
		// The child does not wait for the reader, so the kill lands anywhere.
		remaining, delay := 1+random.IntN(40), time.Duration(random.IntN(2000))*time.Microsecond
		for lines := bufio.NewScanner(out); lines.Scan(); {
			id, err := strconv.Atoi(lines.Text())
			check.NoError(t, err)
			promised = append(promised, upTo(id, id+itemsPerBatch)...)
			if remaining--; remaining == 0 {
				if run == 0 {
					_, err := traces.open(otlp.WithEndpoint(collector.URL()), otlp.WithSpool(dir))
					check.ErrorIs(t, err, otlp.ErrSpoolLocked)
				}
				time.Sleep(delay)
				check.NoError(t, cmd.Process.Kill())
			}
		}
		if err := cmd.Wait(); remaining > 0 {
			t.Fatalf("the child ended by itself: %v\n%s", err, &stderr)
		}
	}

	collector.Decide(accept)
	fwd, err := otlp.NewForwarder(t.Context(), otlp.WithEndpoint(collector.URL()), otlp.WithSpool(dir), otlp.WithFlushPatience(time.Minute))
	check.NoError(t, err)
	check.NoError(t, fwd.ForceFlush(t.Context()))
	check.NoError(t, fwd.Shutdown(t.Context()))

	missing, duplicates := 0, 0
	for _, id := range promised {
		missing += max(1-arrivals.of(id), 0)
		duplicates += max(arrivals.of(id)-1, 0)
	}
	t.Logf("%d kills, %d items accepted, %d missing, %d duplicates", kills, len(promised), missing, duplicates)
	check.Equal(t, "missing", missing, 0)
	check.Equal(t, "files", batchFiles(t, dir), nil)
}
