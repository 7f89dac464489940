package backend

import (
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
// backend works. Where that could be so, it is repeated once, after the pause.
type checks struct {
	due, inFlight bool
	// late says that the check is such a repeat, and mayRepeat that one may follow.
	late, mayRepeat bool
	// lateOnly says that the latest check to pass was a repeat.
	lateOnly bool
}

// ask makes a check due after a refusal. The backend has been failing since that time.
func (c *checks) ask(refusal *wire.Result, since, now time.Time) {
	if !c.inFlight {
		c.due, c.late = true, false
		c.mayRepeat = refusal.Verdict != wire.NotNow || c.lateOnly || !since.IsZero() && now.Sub(since) >= longSilence
	}
}

func (c *checks) ended(r *wire.Result) {
	if r.Verdict == wire.Accepted {
		c.lateOnly = c.late
	}
	c.due = r.Verdict == wire.NotNow && !r.NoAnswer && c.mayRepeat
	c.inFlight, c.late, c.mayRepeat = false, c.due, false
}
