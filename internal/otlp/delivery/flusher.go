package delivery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/flush"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// justNow is how soon after a flush a Shutdown is taken for the same wait.
const justNow = time.Second

// A Feed has a processor hand over what it holds. Without a queue that takes as
// long as delivery does, so ctx ends when the flush should.
type Feed func(ctx context.Context)

// A flushCall is a ForceFlush or a Shutdown that has not returned.
type flushCall struct {
	flush.Flush
	// lost is what was lost while it lasted.
	lost ledger.Losses
	// upTo is the ID of the last batch that it waits for.
	upTo uint64
	// watchdog ends a feed that makes no progress, and stalled says that it did.
	watchdog *time.Timer
	stalled  bool
}

// A flusher carries out the flush rule.
type flusher struct {
	monitor      *monitor
	entries      *store.Entries
	scheduler    *schedule.Scheduler
	destinations *backend.Group
	sender       *sender
	gapSender    *gapSender
	accounts     *accounts
	patience     time.Duration
	noQueue      bool
	life         context.Context

	// These are used under the lock.
	calls []*flushCall
	// gaveUp is the last flush to stop of its own accord, and gaveUpAt when.
	gaveUp   *flushCall
	gaveUpAt time.Time
	// deferredAt is when a retryable response last had data deferred, or kept it from a fair try.
	deferredAt time.Time
}

// begin registers a flush and runs feed, if that is not nil. Call end when it is over.
func (fl *flusher) begin(ctx context.Context, feed Feed, final bool) *flushCall {
	f := &flushCall{Flush: flush.Flush{Patience: fl.patience, Final: final}}
	f.Deadline, _ = ctx.Deadline()
	f.ToDeadline = flush.UsesWholeDeadline(ctx)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fl.monitor.locked(func(now time.Time) {
		if final {
			fl.destinations.StopProbing()
		}
		fl.calls = append(fl.calls, f)
		fl.accounts.watch(&f.lost)
		f.watchdog = time.AfterFunc(fl.patienceLeft(f, now), cancel)
	})
	if feed != nil {
		feed(ctx)
	}
	fl.monitor.locked(func(time.Time) { f.stalled, f.watchdog = !f.watchdog.Stop() && feed != nil, nil })
	return f
}

// patienceLeft returns how long a feed may go on from now without progress.
func (fl *flusher) patienceLeft(f *flushCall, now time.Time) time.Duration {
	return f.GiveUp(now, flush.Facts{Unreachable: fl.destinations.Unreachable(), HintEnds: fl.destinations.Health().HintEnds}).Sub(now)
}

// drain sends the batches that are queued by now and then the gaps, or returns why it stopped.
func (fl *flusher) drain(ctx context.Context, f *flushCall) error {
	fl.monitor.locked(func(now time.Time) {
		fl.gapSender.giveWay(now)
		// Shutdown tries all deferred data, and a ForceFlush must not cut that short.
		if f.Final || !slices.ContainsFunc(fl.calls, func(c *flushCall) bool { return c.Final }) {
			fl.scheduler.RetryDeferred(f.Final)
		}
		f.upTo = fl.entries.LastID()
		f.Begin(fl.facts(ctx, f, now))
		if before := fl.gaveUp; f.Final && before != nil && before.upTo == f.upTo && now.Sub(fl.gaveUpAt) < justNow {
			f.Continue(&before.Flush)
		}
	})
	var step flush.Step
	var patience time.Duration
	fl.monitor.await(ctx, func(now time.Time) time.Time {
		for {
			facts := fl.facts(ctx, f, now)
			switch step = f.Next(facts); step.Action {
			case flush.Hurry:
				if !facts.Pending { // only deferred data remains
					fl.scheduler.RetryDeferred(false)
				}
				fl.sender.hurry(now)
				fl.monitor.react(now)
				continue
			case flush.Resend:
				fl.sender.awaited()[step.Request].abort()
				continue
			case flush.Redial:
				fl.sender.redial(now)
				continue
			case flush.Done:
				patience = fl.patienceLeft(f, now)
			case flush.Stop:
				if facts.Interrupted == nil {
					fl.gaveUp, fl.gaveUpAt = f, now
				}
				step.Reason = fl.destinations.Health().Explain(step.Reason)
			}
			return step.Until
		}
	})
	if step.Reason == nil {
		fl.gapSender.flush(ctx, patience)
	}
	fl.monitor.locked(func(time.Time) {
		if items, _, cause := fl.scheduler.Deferred(); items > 0 && (step.Reason == nil || fl.scheduler.Empty()) {
			step.Reason = fmt.Errorf("the backend refuses them and takes other data: %w", cause)
		}
	})
	return step.Reason
}

func (fl *flusher) facts(ctx context.Context, f *flushCall, now time.Time) flush.Facts {
	health := fl.destinations.Health()
	facts := flush.Facts{
		Now: now, Pending: fl.scheduler.HoldsUpTo(f.upTo), Interrupted: ctx.Err(),
		Unreachable: fl.destinations.Unreachable(), HintEnds: health.HintEnds, Latency: fl.destinations.Latency(), HasSpare: fl.destinations.HasSpare(),
	}
	for _, r := range fl.sender.awaited() {
		facts.InFlight = append(facts.InFlight, flush.Request{
			Started: r.permit.Started, MayBeStale: r.permit.MayBeStale, ForFlush: r.forFlush,
			Overtaken: r.Resends == 0 && r.route.To.Overtook(r.permit),
		})
	}
	if items, _, _ := fl.scheduler.Deferred(); items > 0 {
		facts.DeferredAt = fl.deferredAt
	}
	if health.Failing {
		facts.FailingSince = health.Since
	}
	switch {
	case fl.life.Err() != nil:
		facts.Interrupted = ErrShutdown
	case !f.Deadline.IsZero() && !now.Before(f.Deadline): // ctx may not know yet
		facts.Interrupted = cmp.Or(facts.Interrupted, context.DeadlineExceeded)
	case f.stalled && fl.noQueue: // the feed was the wait for delivery
		facts.Interrupted = cmp.Or(facts.Interrupted, flush.ErrNoProgress)
	}
	return facts
}

// end forgets f, and returns what was lost while it lasted. It is called under
// the lock.
func (fl *flusher) end(f *flushCall) ledger.Losses {
	fl.calls = slices.DeleteFunc(fl.calls, func(other *flushCall) bool { return other == f })
	fl.accounts.unwatch(&f.lost)
	return f.lost
}

func (fl *flusher) active() bool { return len(fl.calls) > 0 }

// completed tells the flushes of a request's result. It is called under the lock.
func (fl *flusher) completed(r *request, result *wire.Result, c *schedule.Completion, now time.Time) {
	health := fl.destinations.Health()
	// Finding data at fault is progress too, unless the backend may only be throttling.
	failed := (!c.DataAtFault || !result.Firm()) && !slices.ContainsFunc(c.Outcomes, func(o schedule.Outcome) bool {
		return o.Delivered > 0 || o.Loss.Items > 0 && !health.Failing
	})
	if c.Outcomes[0].Deferred > 0 && result.Verdict == wire.NotNow || c.TooSoon {
		fl.deferredAt = now
	}
	// A try on an old connection, or with a destination still to spare, is not the flush's last.
	stale := result.NoAnswer && r.permit.MayBeStale
	if stale && len(fl.calls) > 0 {
		r.route.To.StartOver()
	}
	for _, f := range fl.calls {
		if f.watchdog != nil && (!failed || result.Hint > 0 && health.HintEnds.Before(f.Deadline)) {
			f.watchdog.Reset(fl.patienceLeft(f, now))
		}
		switch {
		case !failed:
			if r.batches[0].ID <= f.upTo {
				f.Progressed(now)
			}
		case c.Inconclusive, c.DataAtFault, c.Check && !health.Failing:
		case !stale && r.route.To == fl.destinations.Active() && !fl.destinations.HasSpare():
			f.TryFailed(r.permit.Started)
		}
	}
}
