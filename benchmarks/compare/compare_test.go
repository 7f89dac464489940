package main

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	serveIfRemote()
	m.Run()
}

func Benchmark(b *testing.B) {
	for _, c := range comparisons() {
		for _, candidate := range c.candidates {
			b.Run(c.name+"/"+candidate.name, candidate.run)
		}
	}
	for _, loop := range acceptLoops {
		b.Run(acceptTitle+"/"+loop.name, func(b *testing.B) {
			connect := startLoop(b, loop.serve)
			measure(b, func() { connect(b.N) })
		})
	}
}

// Each candidate checks its own work, so one round shows that they all do it.
func TestEveryCandidateDoesItsWork(t *testing.T) {
	var out strings.Builder
	// Comparing binary sizes needs a second build of everything, without the race detector.
	must(t, run(&out, regexp.MustCompile("^[^s]|sustained"), schedule{1, "1x"}, 250*time.Millisecond))
	for _, c := range comparisons() {
		if !strings.Contains(out.String(), "\n"+c.name+"\n  "+c.candidates[0].name) {
			t.Errorf("%s is missing from:\n%s", c.name, &out)
		}
	}
	for _, title := range []string{acceptTitle, overloadTitle, latencyTitle} {
		if !strings.Contains(out.String(), title) {
			t.Errorf("%s is missing from:\n%s", title, &out)
		}
	}
}

// The ranks are those of the binomial tables.
func TestTheMediansInterval(t *testing.T) {
	for n, want := range map[int][3]float64{1: {1, 1, 1}, 7: {1, 4, 7}, 21: {6, 11, 16}, 101: {41, 51, 61}} {
		var ranks []float64
		for rank := n; rank > 0; rank-- {
			ranks = append(ranks, float64(rank))
		}
		if low, middle, high := median(ranks); [3]float64{low, middle, high} != want {
			t.Errorf("of %d values: got ranks %v, %v and %v, want %v", n, low, middle, high, want)
		}
	}
}
