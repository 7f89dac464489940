package backend

import (
	"math/bits"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// longSilence is how long a backend may accept nothing before a check gets a second try.
const longSilence = time.Minute

// checks follows the requests that show whether a backend takes anything. While one is due
// or in flight, no other request starts.
//
// A check goes straight after the refusal that asks for it, so that the backend cannot
// recover in between. But a rate limit may refuse it for just that, and hide that the
// backend works. So may a bad replica that gets every other request. Where that could be
// so, the check is repeated once, after the pause.
type checks struct {
	due, inFlight bool
	// late says that the check is such a repeat. One may follow a retryable refusal of the
	// check if mayRepeat is set, and any refusal if doubted is.
	late, mayRepeat, doubted bool
	// lateOnly says that the latest check to pass was a repeat.
	lateOnly bool
	asked    uint
}

// ask makes a check due after a refusal. since is when the backend began to fail, or
// zero if it has accepted something lately.
func (c *checks) ask(refusal *wire.Result, since, now time.Time) {
	if !c.inFlight {
		c.due, c.late = true, false
		c.mayRepeat = refusal.Verdict != wire.NotNow
		c.doubted = c.lateOnly || !since.IsZero() && now.Sub(since) >= longSilence
		// Half of the time only the repeat is sent. The choice has no period, or a rotation
		// of replicas could give every repeat to the bad one.
		if c.asked++; c.doubted && bits.OnesCount(c.asked)%2 == 0 {
			c.late, c.mayRepeat, c.doubted = true, false, false
		}
	}
}

func (c *checks) ended(r *wire.Result) {
	if r.Verdict == wire.Accepted {
		c.lateOnly = c.late
	}
	c.due = r.Verdict != wire.Accepted && !r.NoAnswer && (c.doubted || c.mayRepeat && r.Verdict == wire.NotNow)
	c.inFlight, c.late, c.mayRepeat, c.doubted = false, c.due, false, false
}
