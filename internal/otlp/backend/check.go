package backend

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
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
// Where a rate limit may explain a refusal, the check is one canary, straight after it. Any
// later, it could use up what the limit allows next. A thorough check is two, of which a bad
// replica or a rate limit may refuse one, and last a stand-in.
type checks struct {
	// due are the requests of the present check that are still to be sent.
	due      []Check
	inFlight bool
	// canaryPassed is when one last did. A stand-in, which goes out of order, is then needless.
	canaryPassed time.Time
}

// next returns the kind of request that must come next.
func (c *checks) next() Check {
	if len(c.due) == 0 {
		return NoCheck
	}
	return c.due[0]
}

// ask makes a check due after a refusal.
func (c *checks) ask(refusal *wire.Result, thorough, canaries bool, now time.Time) {
	switch {
	case c.inFlight:
	case !canaries && refusal.Hint > 0: // after which a recovery is just what to expect
	case !canaries:
		c.due = []Check{StandIn}
	case !thorough:
		c.due = []Check{Canary}
	case now.Sub(c.canaryPassed) < Memory:
		c.due = []Check{Canary, Canary}
	default:
		c.due = []Check{Canary, Canary, StandIn}
	}
}

// ended takes the result of a check's request.
func (c *checks) ended(kind Check, r *wire.Result, now time.Time) {
	c.inFlight = false
	if r.Verdict == wire.Accepted || r.NoAnswer || r.Hint > 0 {
		c.due = nil
	}
	if kind == Canary && r.Verdict == wire.Accepted {
		c.canaryPassed = now
	}
}
