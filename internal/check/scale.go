package check

import (
	"os"
	"testing"
)

// Scale chooses how much work a test does: short under -short, which make test-race
// sets, soak if SOAK is set, as make soak does, and otherwise usual.
func Scale[T any](short, usual, soak T) T {
	switch {
	case testing.Short():
		return short
	case os.Getenv("SOAK") != "":
		return soak
	}
	return usual
}

// SkipIfShort skips a test of much data, or of much computing, under -short. It would
// be slow under the race detector, and make test runs it without.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too much work for -short")
	}
}

// SkipUnlessSoak skips a test that shows nothing at a size that is quick.
func SkipUnlessSoak(t testing.TB) {
	t.Helper()
	if Scale(true, true, false) {
		t.Skip("needs SOAK=1")
	}
}
