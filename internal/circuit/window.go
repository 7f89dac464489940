package circuit

import "math"

// maxWindow bounds a window's memory, which is a byte for each call.
const maxWindow = 100_000

// Window remembers which of the latest calls failed. The zero value remembers
// nothing, and never trips.
type Window struct {
	failed   []bool // a ring
	next     int
	full     bool
	failures int
	limit    int
}

// NewWindow returns a window of that many calls, which trips when share of them
// have failed. A share over 1 means 1. If either is not positive, it returns
// the zero Window.
func NewWindow(share float64, calls int) Window {
	if !(share > 0) || calls <= 0 { // in this form to catch NaN
		return Window{}
	}
	calls = min(calls, maxWindow)
	const slack = 1e-9 // or 0.07 of 100 would round up to 8
	limit := int(math.Ceil(min(share, 1)*float64(calls) - slack))
	return Window{failed: make([]bool, calls), limit: max(limit, 1)}
}

func (w *Window) add(failed bool) {
	if len(w.failed) == 0 {
		return
	}
	if w.full && w.failed[w.next] {
		w.failures--
	}
	if failed {
		w.failures++
	}
	w.failed[w.next] = failed
	w.next = (w.next + 1) % len(w.failed)
	w.full = w.full || w.next == 0
}

func (w *Window) tripped() bool { return w.full && w.failures >= w.limit }

// clean reports whether adding a success would change nothing.
func (w *Window) clean() bool { return len(w.failed) == 0 || w.full && w.failures == 0 }

func (w *Window) reset() { w.next, w.full, w.failures = 0, false, 0 }
