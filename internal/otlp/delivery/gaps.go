package delivery

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/ledger/gap"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// gaps keeps the tally of gaps, and the spool's copy of it. It is used under the
// lock.
type gaps struct {
	gap.Tally
	off   bool
	store *store.Store
	warn  func(error)
}

func (g *gaps) add(loss ledger.Loss, from, to time.Time) {
	if !g.off {
		g.Add(loss, from, to, time.Now())
		g.save()
	}
}

func (g *gaps) restore(notes []store.Note, now time.Time) {
	if g.off {
		return
	}
	for _, note := range notes {
		if err := g.Restore(note.Content, now); err != nil {
			g.warn(err)
		}
	}
	g.save(notes...)
}

func (g *gaps) save(absorbed ...store.Note) {
	if g.store.HasSpool() {
		g.store.SetNote(g.Untold().Note, absorbed...)
	}
}

// A gapSender tells the backend of gaps. They go in a request of their own, which
// is no batch: it is not counted, makes no spans, and cannot be lost. It is used
// under the lock, but for flush, and the request has a goroutine.
type gapSender struct {
	cfg     *Config
	monitor *monitor
	queue   *queue
	sender  *sender

	// hurried says that a flush is waiting for the next request.
	hurried bool
	// cancel is nil unless a request is in flight, since started.
	cancel   context.CancelFunc
	started  time.Time
	canceled bool
}

// dispatch starts the request if it is due, and returns when to look again.
func (s *gapSender) dispatch(now time.Time) time.Time {
	due, to := s.queue.gaps.Due(), s.sender.destinations.Active()
	// Data makes the better probe, and a user who limits tries wants no others.
	_, limited := s.cfg.Schedule.Policy.MaxAttempts()
	mayProbe := s.queue.scheduler.Empty() && (!limited || s.hurried)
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
	route := backend.Route{To: to, Index: s.sender.destinations.ActiveIndex(), Room: room}
	report, permit := s.queue.gaps.Begin(), route.Acquire(gap.RequestBytes, now)
	ctx, cancel := context.WithDeadline(selftrace.Request(s.sender.life, true), permit.TimesOut)
	s.hurried, s.cancel, s.started, s.canceled = false, cancel, now, false
	s.queue.observer.Transitions(route.Index, to.TakeTransitions(), observe.Untraced())
	// A log record that was newer than the backlog could get that refused.
	at := earliest(s.queue.store.Oldest(), now)
	go func() {
		result := attempt(ctx, to, permit, wire.Request{
			Data: report.Request(s.cfg.Signal, s.cfg.Source.Name, at), Sent: wire.Sent{Items: report.Items()},
		})
		cancel()
		s.monitor.update(func(now time.Time) { s.complete(route, permit, &result, now) })
	}()
	return time.Time{}
}

func (s *gapSender) complete(route backend.Route, permit backend.Permit, result *wire.Result, now time.Time) {
	s.cancel = nil
	if result.Verdict.Retryable() {
		s.queue.gaps.Failed(now)
	} else {
		s.queue.gaps.Told()
		s.queue.gaps.save()
	}
	if (s.canceled || s.sender.life.Err() != nil) && result.Verdict == wire.NotNow && result.Hint == 0 {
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
	s.queue.observer.Transitions(route.Index, route.To.TakeTransitions(), observe.Untraced())
	s.sender.review(route, result, observe.Untraced(), now)
}

func (s *gapSender) idle() bool { return s.cancel == nil }

// giveWay cancels a request that may be hanging in the slot that a flush needs
// for data.
func (s *gapSender) giveWay(now time.Time) {
	to := s.sender.destinations.Active()
	if !s.idle() && !s.queue.scheduler.Empty() && (to.Health().Failing || now.Sub(s.started) >= gap.FlushWait(to.Latency())) {
		s.canceled = true
		s.cancel()
	}
}

// flush gives the gaps so far one try. It is called without the lock, by a flush
// that has nothing else left to send.
func (s *gapSender) flush(ctx context.Context) {
	var until time.Time
	s.monitor.update(func(now time.Time) {
		to := s.sender.destinations.Active()
		until = now.Add(min(s.cfg.FlushPatience, gap.FlushWait(to.Latency())))
		s.hurried = !s.queue.gaps.Due().IsZero() && ctx.Err() == nil && !now.Before(to.Health().HintEnds)
		if s.hurried {
			s.sender.hurry(now)
		}
	})
	s.monitor.await(ctx, func(now time.Time) time.Time {
		if (s.hurried || !s.idle()) && now.Before(until) && ctx.Err() == nil {
			return until
		}
		s.hurried = false
		return time.Time{}
	})
}
