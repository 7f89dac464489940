// Command outage puts each exporter through four faults in real time, and
// prints the spans or log records that it lost and the most memory that it used.
// Every exporter runs in a process of its own, against a loopback collector of its own.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// The load runs this long before and after each fault.
var before, after = 2 * time.Second, 5 * time.Second

type fault struct {
	name  string
	reply otlptest.Reply
	lasts time.Duration
	// perSecond is zero for the signal's busy rate.
	perSecond int
	hint      time.Duration
	// constant says that the reply holds throughout, not only for lasts.
	constant bool
}

var faults = []fault{
	{name: "503 for 15 s", reply: otlptest.Fail(http.StatusServiceUnavailable, ""), lasts: 15 * time.Second, perSecond: 2000},
	{name: "429 with Retry-After: 30, for 30 s", reply: otlptest.Throttle(30 * time.Second), lasts: 30 * time.Second, perSecond: 2000, hint: 30 * time.Second},
	{name: "accepts and never answers, for 15 s", reply: otlptest.Hang(), lasts: 15 * time.Second, perSecond: 2000},
	{name: "healthy, 200 ms away", reply: otlptest.Accept().After(200 * time.Millisecond), lasts: 8 * time.Second, constant: true},
}

func main() {
	flag.Parse()
	var err error
	if *as != "" {
		err = sendLoad(os.Stdout)
	} else {
		err = compare(os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func compare(out io.Writer) error {
	for _, s := range signals {
		for _, f := range faults {
			f.perSecond = cmp.Or(f.perSecond, s.busy)
			fmt.Fprintf(out, "%s, at %d %s/s\n", f.name, f.perSecond, s.noun)
			lines, errs := make([]string, len(setups)), make([]error, len(setups))
			var wg sync.WaitGroup
			for i, setup := range setups {
				wg.Go(func() { lines[i], errs[i] = f.try(s, setup) })
			}
			wg.Wait()
			if err := errors.Join(errs...); err != nil {
				return err
			}
			fmt.Fprintln(out, strings.Join(lines, ""))
		}
	}
	return nil
}

func (f fault) try(s signal, setup string) (string, error) {
	collector, err := otlptest.Start(otlptest.CountOnly())
	if err != nil {
		return "", err
	}
	defer collector.Stop()
	backend := &faultyBackend{fault: f, ids: s.ids, began: time.Now(), arrived: map[uint64]bool{}}
	collector.Decide(backend.decide)

	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	cmd := exec.Command(self, "-as", setup, "-items", s.noun, "-to", collector.Addr(), "-rate", fmt.Sprint(f.perSecond), "-for", (before + f.lasts + after).String())
	cmd.Stderr = os.Stderr
	report, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", setup, err)
	}
	var sent, peakBytes int
	if _, err := fmt.Sscan(string(report), &sent, &peakBytes); err != nil {
		return "", err
	}
	collector.Stop()
	lost := sent - len(backend.arrived)
	line := fmt.Sprintf("  %-23s lost %6d of %6d (%4.1f%%)  peak %3d MiB", setup, lost, sent, 100*float64(lost)/float64(sent), peakBytes>>20)
	if f.hint > 0 {
		line += fmt.Sprintf("  %d requests before the time was up", backend.early)
	}
	return line + "\n", nil
}

// faultyBackend plays the fault, and notes the distinct items that it accepts.
type faultyBackend struct {
	fault
	ids   func(otlptest.Request) []uint64
	began time.Time

	mu       sync.Mutex
	arrived  map[uint64]bool
	hintEnds time.Time
	early    int
}

func (b *faultyBackend) decide(req otlptest.Request) otlptest.Reply {
	b.mu.Lock()
	defer b.mu.Unlock()
	if req.Time.Before(b.hintEnds) {
		b.early++
	}
	if at := req.Time.Sub(b.began); !b.constant && at >= before && at < before+b.lasts {
		b.hintEnds = req.Time.Add(b.hint)
		return b.reply
	}
	for _, id := range b.ids(req) {
		b.arrived[id] = true
	}
	if b.constant {
		return b.reply
	}
	return otlptest.Accept()
}
