package backend

import (
	"time"

	"github.com/holdfast/holdfast/resilience"
)

// spacing keeps apart the requests that look for a fault, at a backend whose rate limit allows
// no burst. Each follows the last one's response at once, so such a backend would throttle
// nearly all of them, and the search would never end.
type spacing struct {
	policy resilience.Retry
	// step is the place on the curve of the time between two requests. It is zero until one
	// has been throttled, and again once Memory has passed since it was raised.
	step   int
	raised time.Time
	// started is when the latest request began, and searchEnds when the search is taken to
	// be over.
	started, searchEnds time.Time
}

// next returns the earliest time for a request.
func (s *spacing) next(now time.Time) time.Time {
	if s.step == 0 || !now.Before(s.searchEnds) {
		return time.Time{}
	}
	return s.started.Add(s.policy.Delay(s.step))
}

// start notes a request. It returns the step to take if that is throttled, or zero if spacing
// cannot be the cure.
func (s *spacing) start(now time.Time) (step int) {
	if now.Sub(s.raised) > Memory {
		s.step = 0
	}
	if now.Before(s.searchEnds) {
		if wider := s.policy.Delay(s.step + 1); now.Sub(s.started) < wider && wider < longPause {
			step = s.step + 1
		}
	}
	s.started = now
	return step
}

// searching notes a response that the search goes on from.
func (s *spacing) searching(now time.Time) { s.searchEnds = now.Add(longPause) }

func (s *spacing) raise(step int, now time.Time) {
	s.step, s.raised = max(s.step, step), now
	s.searching(now)
}
