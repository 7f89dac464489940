package main

import (
	"flag"
	"regexp"
	"strings"
	"testing"
	"time"
)

func Benchmark(b *testing.B) {
	for _, c := range contests() {
		for _, contender := range c.contenders {
			b.Run(c.name+"/"+contender.name, contender.run)
		}
	}
}

// Each contender checks its own work, so one round shows that they all do it.
func TestEveryContenderDoesItsWork(t *testing.T) {
	must(t, flag.Set("test.benchtime", "1x"))
	var out strings.Builder
	// Weighing needs a second build of everything, without the race detector.
	must(t, run(&out, regexp.MustCompile("^[^s]|sustained"), 1, 250*time.Millisecond))
	for _, c := range contests() {
		if !strings.Contains(out.String(), "\n"+c.name+"\n  "+c.contenders[0].name) {
			t.Errorf("%s is missing from:\n%s", c.name, &out)
		}
	}
}
