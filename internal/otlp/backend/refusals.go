package backend

import (
	"cmp"
	"time"
)

// refusals follows the batches in a row of which a destination took nothing, though it
// takes other data. Such a backend is sent to without a pause, but is failing all the same.
type refusals struct {
	// count is the length of the present run. batch and cause are those of its latest refusal.
	count int
	batch uint64
	cause error
	// began is the start of the run or of the outage just before it, and ended the
	// end of the latest run that counted as failing.
	began, ended time.Time
	// working says that the destination has taken some of the program's data since the
	// exporter started, and since its latest outage.
	working bool
}

func (r *refusals) taken(now time.Time) {
	if r.failing() {
		r.ended = now
	}
	r.count, r.batch, r.cause, r.working = 0, 0, nil, true
}

// refused notes a batch, and the destination's health until then.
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

// include returns h with the refusals taken into account. Its Failures stay those that
// count toward the breaker.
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
