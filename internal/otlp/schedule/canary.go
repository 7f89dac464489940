package schedule

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// Prometheus refuses all that is an hour behind the newest point of any series, so a canary
// with the present time could make a backlog of metrics too old. But one with the time of the
// backlog may be too old itself. So canaries start there and advance by canaryStep: the first
// that passes is then no newer than what the backend has already.
const canaryStep = 30 * time.Minute

// maxPointLag bounds those steps where a point's own time is long before its export.
const maxPointLag = 24 * time.Hour

// CanaryTime returns the time to give the next canary, or false if no data needs one.
func (s *Scheduler) CanaryTime(now time.Time) (at time.Time, ok bool) {
	if s.Empty() {
		return at, false
	}
	b := batchAt(s.line.Front())
	lag := min(max(b.Born.Sub(cmp.Or(b.Time, b.Born)), 0), maxPointLag)
	if at = b.Born.Add(-lag); at.Before(s.standIns.canaryFrom) {
		at = s.standIns.canaryFrom
	}
	if s.cfg.Order != StrictOrder || now.Sub(at) <= canaryStep {
		at = now
	}
	return at, true
}

// CanaryEnded takes the result of a canary that had that time, and was sent at started. It
// reports whether a newer one should follow at once.
func (s *Scheduler) CanaryEnded(at, started time.Time, result *wire.Result) (again bool) {
	if result.TooSoon {
		return false
	}
	passed, backdated := result.Verdict == wire.Accepted, at.Before(started)
	if s.standIns.canaryFrom = at; backdated && !passed {
		s.standIns.canaryFrom = at.Add(canaryStep)
		return result.Verdict != wire.NotNow && result.Hint == 0
	}
	if s.standIns.checked(false, passed); passed {
		s.standIns.canaryPassed = started
	}
	return false
}
