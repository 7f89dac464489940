package main

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "-as") {
		main()
		return
	}
	m.Run()
}

func TestLossIsCountedAtTheCollector(t *testing.T) {
	const second = time.Second
	for _, c := range []struct {
		fault
		setup, want string
	}{
		{fault{runs: second, perSecond: 100}, holdfast, "lost      0 of    100"},
		{fault{runs: second, perSecond: 100, refuses: all, reply: badRequest}, official, "lost    100 of    100"},
		{fault{runs: second, perSecond: 100, refuses: faults[5].refuses, reply: badRequest, marked: true}, holdfast, "lost      0 of     99"},
		{fault{runs: second, perSecond: 100, refuses: all, reply: badRequest, killed: true}, stock, "lost    100 of    100"},
	} {
		for _, s := range signals {
			t.Run(c.want+" "+s.noun, func(t *testing.T) {
				t.Parallel()
				if line, err := c.try(s, c.setup); err != nil || !strings.Contains(line, c.want) {
					t.Errorf("got %q and %v", line, err)
				}
			})
		}
	}
}
