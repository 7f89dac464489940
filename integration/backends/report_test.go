//go:build linux

package main

import (
	"io"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

func tallyOf(ids string) *tally {
	t := &tally{}
	for id := range strings.FieldsSeq(ids) {
		t.add(id)
	}
	return t
}

func TestWhatFailsARun(t *testing.T) {
	for _, c := range []struct {
		name, sent, stored string
		stats              *otlp.Stats
		want               counts
		fails              bool
	}{
		{"all stored", "a b", "b a other", &otlp.Stats{Delivered: 2}, counts{sent: 2}, false},
		{"duplicates", "a b", "a a a b", &otlp.Stats{Delivered: 2, Resent: 2}, counts{sent: 2, doubled: 2}, false},
		{"duplicates that Stats do not count", "a b", "a a a b", &otlp.Stats{Delivered: 2}, counts{sent: 2, doubled: 2}, true},
		{"a loss beside a duplicate", "a b", "a a", &otlp.Stats{Delivered: 2}, counts{sent: 2, missing: 1, doubled: 1}, true},
		{"stored but counted as lost", "a b", "a b", &otlp.Stats{Delivered: 1, Rejected: 1}, counts{sent: 2}, true},
		{"the official exporter's loss", "a b", "a", nil, counts{sent: 2, missing: 1}, false},
		{"nothing sent", "", "", &otlp.Stats{}, counts{}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := compare(tallyOf(c.sent), tallyOf(c.stored))
			if got != c.want {
				t.Errorf("counts = %+v, want %+v", got, c.want)
			}
			err := report(io.Discard, []result{{counts: got, stats: c.stats}})
			check.Equal(t, "fails", err != nil, c.fails)
		})
	}
}
