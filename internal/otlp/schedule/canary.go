package schedule

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/times"
)

// canaryStep is how much newer a backdated canary is than one that was refused.
const canaryStep = 30 * time.Minute

// maxPointLag bounds those steps where a point's own time is long before its export.
const maxPointLag = 24 * time.Hour

// presentEvery is how often a canary has the present time, while backdated ones are refused as
// in an outage. That is seldom, since the backend may recover just before it.
const presentEvery = 16

// A canaryClock dates the canaries of metrics. Prometheus refuses all that is an hour behind the
// newest point of any series, so a canary with the present time could make a backlog too old.
// But one with the time of the backlog may be too old itself. So canaries start there and advance
// in steps: the first that passes is then no newer than what the backend has already.
type canaryClock struct {
	// passed is the time of the latest that did, and step the earliest that the next may pass with.
	passed, step time.Time
	// refused counts those that were refused since the steps led nowhere. Both are void once
	// the data's refusals have another status.
	refused int
	status  string
}

// CanaryTime returns the time to give the next canary, or false if no data needs one.
func (s *Scheduler) CanaryTime(now time.Time) (at time.Time, ok bool) {
	if s.Empty() {
		return at, false
	}
	b, c := batchAt(s.line.Front()), &s.canaries
	lag := min(max(b.Born.Sub(cmp.Or(b.Time, b.Born)), 0), maxPointLag)
	at = times.Later(b.Born.Add(-lag), times.Later(c.passed, c.step))
	if s.cfg.Order != StrictOrder || now.Sub(at) <= canaryStep || c.refused%presentEvery == presentEvery-1 {
		at = now
	}
	return at, true
}

// asked notes a refusal that asks for a check, and reports whether its status is new.
func (c *canaryClock) asked(result *wire.Result) (changed bool) {
	status := record.ErrorType(result.Err)
	if changed = status != c.status; changed {
		*c = canaryClock{passed: c.passed, status: status}
	}
	return changed
}

// CanaryEnded takes the result of a canary that had that time, and was sent at started. It
// reports whether a newer one should follow at once.
func (s *Scheduler) CanaryEnded(at, started time.Time, result *wire.Result) (again bool) {
	switch c := &s.canaries; {
	case result.Verdict == wire.Accepted:
		c.passed, c.refused = at, 0
	case result.Firm() && result.Hint == 0 && c.refused == 0 && at.Before(started):
		c.step = at.Add(canaryStep)
		return true
	default:
		c.step, c.refused = time.Time{}, c.refused+1
	}
	return false
}
