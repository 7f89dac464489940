package holdfast

import (
	"runtime"

	"github.com/holdfast/holdfast/internal/otlp/journal"
)

// releaseCrashOutput gives up the runtime's crash output, if Start has taken it. A Shutdown
// that was deferred runs before the runtime prints a panic, and so leaves it in place.
func releaseCrashOutput(output *journal.Stream) {
	if !panicking() {
		output.Close()
	}
}

// panicking reports whether the caller runs in a function that a panic has called. Only
// recover could tell otherwise, and that would stop the panic.
func panicking() bool {
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for {
		frame, more := frames.Next()
		if frame.Function == "runtime.gopanic" {
			return true
		}
		if !more {
			return false
		}
	}
}
