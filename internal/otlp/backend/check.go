package backend

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
)

// A Check is a kind of request that shows whether a backend takes anything.
type Check uint8

const (
	// NoCheck is any other request.
	NoCheck Check = iota
	// Canary is an item of holdfast's own.
	Canary
	// StandIn is an item of the program's, for a backend that may refuse canaries for
	// reasons of its own.
	StandIn
)

// checks follows the checks of one destination. While one is due or in flight, no other
// request starts.
//
// A check ends at the first request that passes. It has several canaries, since a bad replica or a
// rate limit may refuse some, and last a stand-in unless the backend is known to take canaries.
type checks struct {
	canaries bool
	// due are the requests of the present check that are still to be sent.
	due      []Check
	inFlight bool
	// refusal is that of the present check's latest request, if it has had one.
	refusal *wire.Meaning
	// passed is when a check last did, and canaryPassed a canary.
	passed, canaryPassed time.Time
	// status is that of the refusal which asked for the check. standInTooSoon says that the latest
	// stand-in to be refused got another, retryable one, as from a rate limit.
	status         string
	standInTooSoon bool
}

// next returns the kind of request that must come next.
func (c *checks) next() Check {
	if len(c.due) == 0 {
		return NoCheck
	}
	return c.due[0]
}

// ask makes a check due after a refusal.
func (c *checks) ask(refusal *wire.Result, now time.Time) {
	switch c.refusal, c.status = nil, record.ErrorType(refusal.Err); {
	case c.inFlight:
	case !c.canaries && refusal.Hint > 0: // after which a recovery is just what to expect
	case !c.canaries:
		c.due = []Check{StandIn}
	case now.Sub(c.canaryPassed) < Memory:
		c.due = []Check{Canary, Canary, Canary, Canary}
	default:
		c.due = []Check{Canary, Canary, StandIn}
	}
}

// start notes that the next request of the check is in flight.
func (c *checks) start() { c.due, c.inFlight = c.due[1:], true }

// ended takes the result of a check's request. If that is a canary which passed, it returns the
// refusal of the one before, or nil.
func (c *checks) ended(kind Check, r *wire.Result, now time.Time) (overturned *wire.Meaning) {
	c.inFlight = false
	if r.Verdict == wire.Accepted || r.NoAnswer || r.Hint > 0 {
		c.due = nil
	}
	if r.Verdict != wire.Accepted {
		if c.refusal = new(r.Meaning); kind == StandIn {
			c.standInTooSoon = r.Reached() && !r.Firm() && record.ErrorType(r.Err) != c.status
		}
		return nil
	}
	if c.passed = now; kind == Canary {
		c.canaryPassed, overturned = now, c.refusal
	}
	return overturned
}
