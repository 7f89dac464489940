package delivery

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// backdateAfter is the age of a backlog of metrics from which a fresh canary could cost it
// points. Prometheus refuses all that is an hour behind the newest point of any series.
const backdateAfter = 30 * time.Minute

// A canarySender checks a backend with one item of holdfast's own. It is used under the lock.
type canarySender struct {
	requests  *ownRequests
	scheduler *schedule.Scheduler
	signal    *encode.Signal
	off       bool
	// fresh says that the next canary has the present time, whatever the backlog's age.
	// The kind that has passed is used again, and one that has not gives way to the other.
	fresh bool
}

// start sends the check that the route's destination is due, or does without it.
func (s *canarySender) start(route backend.Route, now time.Time) {
	oldest := s.scheduler.OldestInLine()
	if s.off || oldest.IsZero() {
		route.To.SkipCheck()
		return
	}
	at, old := now, s.signal == encode.Metrics && now.Sub(oldest) > backdateAfter
	if old && !s.fresh {
		at = oldest
	}
	s.requests.start(route, 1, func() []byte { return s.signal.Canary(at) }, now, func(result *wire.Result, _ time.Time) backend.Judgment {
		passed := result.Verdict == wire.Accepted
		s.fresh = old && s.fresh == passed
		s.scheduler.CanaryEnded(passed)
		return backend.Judgment{}
	})
}
