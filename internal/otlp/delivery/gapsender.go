package delivery

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger/gap"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/times"
)

// A gapSender tells the backend of gaps, in a request of their own. It is used under the
// lock, but for flush.
type gapSender struct {
	monitor         *monitor
	requests        *ownRequests
	gaps            *gaps
	usage           *store.Usage
	scheduler       *schedule.Scheduler
	destinations    *backend.Group
	router          *router
	signal          *encode.Signal
	name            string
	attemptsLimited bool

	// hurried says that a flush is waiting for the next request.
	hurried, sending bool
}

// dispatch starts the request if it is due, and returns when to look again.
func (s *gapSender) dispatch(now time.Time) time.Time {
	due, to := s.gaps.Due(), s.destinations.Active()
	// Data makes the better probe, and a user who limits tries wants no others.
	mayProbe := s.scheduler.Empty() && (!s.attemptsLimited || s.hurried)
	switch {
	case due.IsZero(), to.Health().Failing && !mayProbe:
		return time.Time{}
	case now.Before(due) && !s.hurried:
		return due
	}
	room, ok, again := to.Capacity(now)
	if !ok || room.Check != backend.NoCheck {
		return again
	}
	// A log record that was newer than the backlog could get that refused, and one as old
	// as deferred data could be refused itself.
	at := s.usage.Oldest()
	if deferred, _, _ := s.scheduler.Deferred(); deferred > 0 {
		at = s.scheduler.OldestInLine()
	}
	route, report := backend.Route{To: to, Index: s.destinations.ActiveIndex(), Room: room}, s.gaps.Begin()
	s.hurried, s.sending = false, true
	build := func() []byte { return report.Request(s.signal, s.name, times.Earliest(at, now)) }
	s.requests.start(route, build, now, func(result *wire.Result, now time.Time) backend.Judgment {
		s.sending = false
		refused := result.Verdict == wire.BadData || result.Final
		if refused || result.Verdict == wire.Accepted {
			s.gaps.Told()
			s.gaps.save()
		} else {
			s.gaps.Failed(now)
		}
		// A backend that dislikes gaps must not seem to be failing for that.
		return backend.Judgment{Inconclusive: refused || result.Verdict == wire.Unclear && !room.Probe}
	})
	return time.Time{}
}

// giveWay cancels a request that may be hanging in the slot that a flush needs
// for data.
func (s *gapSender) giveWay(now time.Time) {
	switch {
	case s.scheduler.Empty():
	case s.destinations.Health().Failing:
		s.requests.cancelBefore(now)
	default:
		s.requests.cancelBefore(now.Add(-gap.FlushWait(s.destinations.Latency())))
	}
}

// flush gives the gaps so far one try. It is called without the lock, by a flush
// that has nothing else left to send.
func (s *gapSender) flush(ctx context.Context, patience time.Duration) {
	var until time.Time
	s.monitor.update(func(now time.Time) {
		to := s.destinations.Active()
		until = now.Add(min(patience, gap.FlushWait(to.Latency())))
		s.hurried = !s.gaps.Due().IsZero() && ctx.Err() == nil && !now.Before(to.Health().HintEnds)
		if s.hurried {
			s.router.hurry(now)
		}
	})
	s.monitor.awaitUntil(ctx, until, func() bool { return !s.hurried && !s.sending })
	s.monitor.locked(func(time.Time) { s.hurried = false })
}
