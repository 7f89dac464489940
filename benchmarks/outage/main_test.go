package main

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "-as") {
		main()
		return
	}
	m.Run()
}

func TestLossIsCountedAtTheCollector(t *testing.T) {
	before, after = 0, -time.Hour+time.Second // one second of load, inside the fault
	refusal := fault{reply: otlptest.Fail(http.StatusBadRequest, ""), lasts: time.Hour, perSecond: 100}
	for want, f := range map[string]fault{
		"lost    100 of    100": refusal,
		"lost      0 of    100": {lasts: time.Hour, perSecond: 100, constant: true},
	} {
		for _, s := range signals {
			if line, err := f.try(s, holdfast); err != nil || !strings.Contains(line, want) {
				t.Errorf("%s: got %q and %v, want %q", s.noun, line, err, want)
			}
		}
	}
}
