package observe

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/transport/otlp/internal/destination"
)

// Refusals follows the requests in a row of which a destination kept nothing. Such
// a backend is up, and is sent to as usual, but its user must see it as failing.
type Refusals struct {
	// count is the length of the present run, and cause its latest refusal.
	count int
	cause error
	// began is the start of that run, and ended the end of the latest that counted
	// as failing.
	began, ended time.Time
	delivered    bool
}

// Delivered notes a request of which the destination kept some items.
func (r *Refusals) Delivered(now time.Time) {
	if r.failing() {
		r.ended = now
	}
	r.count, r.cause, r.delivered = 0, nil, true
}

// Refused notes a request of which it rejected every item.
func (r *Refusals) Refused(cause error, now time.Time) {
	if r.count == 0 {
		r.began = now
	}
	r.count, r.cause = r.count+1, cause
}

// failing allows for one bad batch, if the destination has taken others.
func (r *Refusals) failing() bool { return r.count >= 2 || r.count == 1 && !r.delivered }

// Include returns the destination's health with its refusals taken into account.
// Its Failures stay those that count toward the breaker.
func (r *Refusals) Include(h destination.Health) destination.Health {
	if !h.Failing && !r.failing() {
		if r.ended.After(h.Since) {
			h.Since = r.ended
		}
		return h
	}
	if r.count > 0 && (!h.Failing || r.began.Before(h.Since)) {
		h.Since = r.began
	}
	h.Failing, h.Cause = true, cmp.Or(h.Cause, r.cause)
	return h
}
