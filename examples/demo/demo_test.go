package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestMain(m *testing.M) {
	runIfChild()
	os.Setenv("OTEL_TRACES_SAMPLER", "always_off") // the demo must not heed it
	useDefaults()
	m.Run()
}

// scripted answers the first request with reply, however late that comes.
func scripted(reply otlptest.Reply) phase {
	return phase{"scripted", 500 * time.Millisecond, func(c *otlptest.Collector) error {
		c.Script(reply)
		return nil
	}}
}

// results runs the comparison, and returns its text and each exporter's loss.
func results(t *testing.T, script ...phase) (text string, lost map[string]int) {
	var out strings.Builder
	check.NoError(t, compare(t.Context(), &out, script))
	lost = make(map[string]int)
	for _, match := range regexp.MustCompile(`(\w+) +\[[#.]+\] +\d+, lost (\d+) `).FindAllStringSubmatch(out.String(), -1) {
		lost[match[1]], _ = strconv.Atoi(match[2])
	}
	check.Equal(t, "results", len(lost), 2)
	return out.String(), lost
}

func TestHoldfastLosesNothing(t *testing.T) {
	text, lost := results(t, scripted(otlptest.Throttle(time.Second)), throttling(time.Second), down(500*time.Millisecond), healthy(time.Second))
	check.Equal(t, "holdfast's loss", lost["holdfast"], 0)
	for _, want := range []string{"Of 6000 spans sent", "429, Retry-After: 1", "(server): HTTP 429", "0 queued"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestLossIsMeasuredForBoth(t *testing.T) {
	text, lost := results(t, scripted(otlptest.Fail(http.StatusBadRequest, "entry too far behind")))
	if lost["official"] == 0 || lost["holdfast"] == 0 {
		t.Errorf("each lost a batch, but the demo says:\n%s", text)
	}
}

func TestOnlyHoldfastDeliversTheRequestThatWasKilled(t *testing.T) {
	var out strings.Builder
	check.NoError(t, compareCrashes(t.Context(), &out))
	official, holdfast, _ := strings.Cut(out.String(), "\n  holdfast\n")
	for _, want := range []string{"GET /menu", "SELECT cart\n", "POST /checkout, unfinished", "2,000,000 lines", "holdfast.crash: the process ended"} {
		if !strings.Contains(holdfast, want) || strings.Contains(official, want) != (want == "GET /menu") {
			t.Errorf("%q is missing or out of place in:\n%s", want, &out)
		}
	}
}

func TestViewShowsEveryKindOfFault(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- serveView(ctx, ln) }()
	defer func() {
		stop()
		check.NoError(t, <-done)
	}()

	var text []byte
	// Long enough for a second round, should a busy machine miss the first.
	deadline := time.Now().Add(2 * round)
	for _, want := range []string{
		"too many open files", "breaker payments", "charge card (retry)", "(server): HTTP 429",
		"has too many values", "holdfast spool send --rejected", "destination primary -> fallback",
	} {
		for !strings.Contains(string(text), want) {
			if time.Now().After(deadline) {
				t.Fatalf("no %q in:\n%s", want, text)
			}
			time.Sleep(100 * time.Millisecond)
			resp, err := http.Get(fmt.Sprintf("http://%s/?format=text", ln.Addr()))
			check.NoError(t, err)
			text, err = io.ReadAll(resp.Body)
			resp.Body.Close()
			check.NoError(t, err)
		}
	}
}
