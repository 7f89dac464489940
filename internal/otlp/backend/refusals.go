package backend

import (
	"cmp"
	"time"
)

// refusals follows the requests in a row of which a destination kept nothing. Such
// a backend is up, and is sent to as usual, but its user must see it as failing.
type refusals struct {
	// count is the length of the present run, in batches. The latest had that ID and
	// that cause.
	count int
	batch uint64
	cause error
	// began is the start of the run or of the outage just before it, and ended the
	// end of the latest run that counted as failing.
	began, ended time.Time
	// working says that the destination has kept something since the exporter
	// started, and since its latest outage.
	working bool
}

// delivered notes a request of which the destination kept some items.
func (r *refusals) delivered(now time.Time) {
	if r.failing() {
		r.ended = now
	}
	r.count, r.batch, r.cause, r.working = 0, 0, nil, true
}

// refused notes a request of which it rejected every item, and its health until then.
func (r *refusals) refused(batch uint64, cause error, before Health, now time.Time) {
	switch {
	case r.failing():
	case before.Failing:
		r.began, r.working = before.Since, false
	case r.count == 0:
		r.began = now
	}
	if batch != r.batch {
		r.count++
	}
	r.batch, r.cause = batch, cause
}

// failing allows for one bad batch at a destination that works.
func (r *refusals) failing() bool { return r.count >= 2 || r.count == 1 && !r.working }

// include returns the destination's health with its refusals taken into account.
// Its Failures stay those that count toward the breaker.
func (r *refusals) include(h Health) Health {
	if !h.Failing && !r.failing() {
		if r.ended.After(h.Since) {
			h.Since = r.ended
		}
		return h
	}
	if r.failing() && (!h.Failing || r.began.Before(h.Since)) {
		h.Since = r.began
	}
	h.Failing, h.Cause = true, cmp.Or(h.Cause, r.cause)
	return h
}
