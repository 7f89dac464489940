package check

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// InBubble is synctest.Test, made safe for the race detector of Go 1.26.
//
// There, a bubble's timers share one race context, and a timer that is already
// due fires on the goroutine that sets or reads it. Two that fire at once crash
// the process. With one processor they cannot, and data races are still found.
func InBubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if timersShareRaceContext {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	synctest.Test(t, test) //nolint:forbidigo // the one permitted call
}
