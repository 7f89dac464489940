package main

import (
	"flag"
	"regexp"
	"strings"
	"testing"
	"time"
)

func Benchmark(b *testing.B) {
	for _, c := range comparisons() {
		for _, candidate := range c.candidates {
			b.Run(c.name+"/"+candidate.name, candidate.run)
		}
	}
}

// Each candidate checks its own work, so one round shows that they all do it.
func TestEveryCandidateDoesItsWork(t *testing.T) {
	must(t, flag.Set("test.benchtime", "1x"))
	var out strings.Builder
	// Comparing binary sizes needs a second build of everything, without the race detector.
	must(t, run(&out, regexp.MustCompile("^[^s]|sustained"), 1, 250*time.Millisecond))
	for _, c := range comparisons() {
		if !strings.Contains(out.String(), "\n"+c.name+"\n  "+c.candidates[0].name) {
			t.Errorf("%s is missing from:\n%s", c.name, &out)
		}
	}
}
