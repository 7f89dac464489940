package delivery

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger/gap"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// A gapSender tells the backend of gaps. They go in a request of their own, which
// is no batch: it is not counted, makes no spans, and cannot be lost. It is used
// under the lock, but for flush, and the request has a goroutine.
type gapSender struct {
	monitor         *monitor
	gaps            *gaps
	usage           *store.Usage
	scheduler       *schedule.Scheduler
	destinations    *backend.Group
	router          *router
	signal          *encode.Signal
	name            string
	patience        time.Duration
	attemptsLimited bool
	life            context.Context

	// hurried says that a flush is waiting for the next request.
	hurried bool
	// cancel is nil unless a request is in flight, since started.
	cancel   context.CancelFunc
	started  time.Time
	canceled bool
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
	if !ok {
		return again
	}
	route := backend.Route{To: to, Index: s.destinations.ActiveIndex(), Room: room}
	report, permit := s.gaps.Begin(), route.Acquire(gap.RequestBytes, now)
	ctx, cancel := context.WithDeadline(selftrace.Request(s.life, true), permit.TimesOut)
	s.hurried, s.cancel, s.started, s.canceled = false, cancel, now, false
	s.router.transitions(route, observe.Untraced())
	// A log record that was newer than the backlog could get that refused.
	at := earliest(s.usage.Oldest(), now)
	go func() {
		result := attempt(ctx, to, permit, wire.Request{
			Data: report.Request(s.signal, s.name, at), Sent: wire.Sent{Items: report.Items()},
		})
		cancel()
		s.monitor.update(func(now time.Time) { s.complete(route, permit, &result, now) })
	}()
	return time.Time{}
}

func (s *gapSender) complete(route backend.Route, permit backend.Permit, result *wire.Result, now time.Time) {
	s.cancel = nil
	if result.Verdict.Retryable() {
		s.gaps.Failed(now)
	} else {
		s.gaps.Told()
		s.gaps.save()
	}
	if (s.canceled || s.life.Err() != nil) && result.Verdict == wire.NotNow && result.Hint == 0 {
		route.To.Cancel(permit, now)
		return
	}
	if result.Verdict == wire.TooLarge { // which says nothing of the size that data may have
		route.To.Release(permit, result.Unsent, now)
		return
	}
	// A backend that dislikes gaps must not seem to be failing for that.
	aboutGaps := result.Verdict == wire.BadData || result.Verdict == wire.Unclear && !route.Room.Probe
	route.To.Complete(permit, result, aboutGaps, now)
	s.router.transitions(route, observe.Untraced())
	s.router.review(route, result, observe.Untraced(), now)
}

func (s *gapSender) idle() bool { return s.cancel == nil }

// giveWay cancels a request that may be hanging in the slot that a flush needs
// for data.
func (s *gapSender) giveWay(now time.Time) {
	to := s.destinations.Active()
	if !s.idle() && !s.scheduler.Empty() && (to.Health().Failing || now.Sub(s.started) >= gap.FlushWait(to.Latency())) {
		s.canceled = true
		s.cancel()
	}
}

// flush gives the gaps so far one try. It is called without the lock, by a flush
// that has nothing else left to send.
func (s *gapSender) flush(ctx context.Context) {
	var until time.Time
	s.monitor.update(func(now time.Time) {
		to := s.destinations.Active()
		until = now.Add(min(s.patience, gap.FlushWait(to.Latency())))
		s.hurried = !s.gaps.Due().IsZero() && ctx.Err() == nil && !now.Before(to.Health().HintEnds)
		if s.hurried {
			s.router.hurry(now)
		}
	})
	s.monitor.awaitUntil(ctx, until, func() bool { return !s.hurried && s.idle() })
	s.monitor.locked(func(time.Time) { s.hurried = false })
}
