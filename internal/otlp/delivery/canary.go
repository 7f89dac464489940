package delivery

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// A canarySender checks a backend with one item of holdfast's own. It is used under the lock.
type canarySender struct {
	requests  *ownRequests
	scheduler *schedule.Scheduler
	signal    *encode.Signal
}

// start sends the check that the route's destination is due, or does without it.
func (s *canarySender) start(route backend.Route, now time.Time) {
	at, needed := s.scheduler.CanaryTime(now)
	if !needed {
		route.To.SkipCheck()
		return
	}
	s.requests.start(route, func() []byte { return s.signal.Canary(at) }, now, func(result *wire.Result, _ time.Time) backend.Judgment {
		return backend.Judgment{Check: s.scheduler.CanaryEnded(at, now, result)}
	})
}
