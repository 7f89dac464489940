package backend

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/resilience"
)

// maxSpacing lets the second canary of a check pass a limit of one request a second.
const maxSpacing = 500 * time.Millisecond

// spacing keeps requests apart while a fault is being looked for. Many of those follow a refusal
// at once, so a rate limit that allows no burst would refuse them too, and hide what they are to show.
type spacing struct {
	policy resilience.Retry
	// step is the place on the curve of the time between requests, or zero for none.
	step      int
	notBefore time.Time
}

func (s *spacing) gap(step int) time.Duration {
	if step == 0 {
		return 0
	}
	return min(s.policy.Delay(step), maxSpacing)
}

// restart has the next request wait from now.
func (s *spacing) restart(now time.Time) { s.notBefore = now.Add(s.gap(s.step)) }

// follow takes a request's result. refusedAll says that the backend was refusing everything until then.
func (s *spacing) follow(r *wire.Result, j Judgment, check Check, refusedAll bool, now time.Time) {
	failed := r.Verdict != wire.Accepted
	switch delivered := !failed && check == NoCheck; {
	case j.TooSoon, failed && r.Reached() && (check != NoCheck || r.Throttled && s.step > 0):
		if s.gap(s.step+1) > s.gap(s.step) {
			s.step++
		}
	case delivered && refusedAll: // so it was an outage that refused the canaries
		s.step = 0
	case delivered, j.DataAtFault && r.Firm():
		s.step = max(s.step-1, 0)
	}
	s.restart(now)
}
