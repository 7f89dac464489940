package spool

import (
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
)

func TestTheLastIntactRevisionOfANoteCounts(t *testing.T) {
	file := slices.Concat([]byte("a\n"), revision([]byte("b")), revision([]byte("c")))
	check.Equal(t, "whole", string(latestNote(file)), "c")
	check.Equal(t, "torn", string(latestNote(file[:len(file)-1])), "b")
	check.Equal(t, "without revisions", string(latestNote(file[:1])), "a")
	file[len(file)-2]++
	check.Equal(t, "damaged", string(latestNote(file)), "b")
}
