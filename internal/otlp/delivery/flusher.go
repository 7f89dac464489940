package delivery

import (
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
	// progressed and failed are news for the rule's next step.
	progressed, failed bool
	// answered says that the backend has answered, so its connections are alive.
	answered bool
	// quietSince is when it began to wait, or last made progress.
	quietSince time.Time
	// watchdog ends a feed that makes no progress, and stalled says that it did.
	watchdog *time.Timer
	stalled  bool
}

// A flusher carries out the flush rule.
type flusher struct {
	monitor      *monitor
	entries      *store.Entries
	usage        *store.Usage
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
	// waited is how long flushes have waited since the last progress, and
	// lastGaveUp when the latest of them stopped.
	waited     time.Duration
	lastGaveUp time.Time
}

// begin registers a flush and runs feed, if that is not nil. The flush will
// wait for the batches that are queued by then. Call end when it is over.
func (fl *flusher) begin(ctx context.Context, feed Feed, final bool) *flushCall {
	f := &flushCall{Flush: flush.Flush{Patience: fl.patience, Final: final}}
	f.Deadline, _ = ctx.Deadline()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fl.monitor.locked(func(now time.Time) {
		if final {
			fl.destinations.StopProbing()
		}
		fl.calls = append(fl.calls, f)
		fl.accounts.watch(&f.lost)
		f.watchdog = time.AfterFunc(f.FeedPatience(fl.destinations.Health().HintEnds, now), cancel)
	})
	if feed != nil {
		feed(ctx)
	}
	fl.monitor.locked(func(time.Time) {
		f.stalled, f.watchdog = !f.watchdog.Stop() && feed != nil, nil
		f.upTo = fl.entries.LastID()
	})
	return f
}

// drain sends the batches that f waits for and then the gaps, or returns why it stopped.
func (fl *flusher) drain(ctx context.Context, f *flushCall) error {
	var state flush.State
	fl.monitor.locked(func(now time.Time) {
		fl.gapSender.giveWay(now)
		fl.scheduler.RetryDeferred(f.Final)
		facts := fl.facts(ctx, f, now)
		f.quietSince = now
		if now.Sub(fl.lastGaveUp) > f.Patience {
			fl.waited = 0
		}
		// Without a queue, the feed was the wait for delivery.
		state = flush.Begin(f.Flush, facts, fl.waited, f.stalled && fl.noQueue)
		if slices.ContainsFunc(fl.sender.inFlight, func(r *request) bool {
			return f.Hangs(flush.Request{Started: r.permit.Started, TimesOut: r.permit.TimesOut, ForFlush: r.forFlush}, facts)
		}) {
			fl.sender.cancelAll()
		}
	})
	var step flush.Step
	fl.monitor.await(ctx, func(now time.Time) time.Time {
		for {
			state, step = flush.Next(state, fl.facts(ctx, f, now))
			f.progressed, f.failed = false, false
			switch step.Action {
			case flush.Hurry:
				fl.sender.hurry(now)
				fl.monitor.react(now)
				continue
			case flush.Redial:
				fl.sender.redial(now)
				continue
			case flush.Stop:
				fl.waited, fl.lastGaveUp = fl.waited+now.Sub(f.quietSince), now
				step.Reason = fl.destinations.Health().Explain(step.Reason)
			}
			return step.Until
		}
	})
	if step.Reason == nil {
		fl.gapSender.flush(ctx)
		fl.monitor.locked(func(time.Time) {
			if items, _, cause := fl.scheduler.Deferred(); items > 0 {
				step.Reason = fmt.Errorf("the backend refuses them and takes other data: %w", cause)
			}
		})
	}
	return step.Reason
}

func (fl *flusher) facts(ctx context.Context, f *flushCall, now time.Time) flush.Facts {
	health := fl.destinations.Health()
	spare := fl.destinations.Len() > 1
	facts := flush.Facts{
		Now: now, Pending: fl.scheduler.HoldsUpTo(f.upTo), Durable: fl.usage.Durable(),
		Progressed: f.progressed, Failed: f.failed, HintEnds: health.HintEnds,
		Hanging: health.Hanging, Latency: fl.destinations.Latency(), Interrupted: ctx.Err(),
		InFlight:   len(fl.sender.inFlight),
		MayBeStale: !f.answered && slices.ContainsFunc(fl.sender.inFlight, func(r *request) bool { return r.permit.MayBeStale || spare }),
	}
	if health.Failing {
		facts.FailingSince = health.Since
	}
	if fl.life.Err() != nil {
		facts.Interrupted = ErrShutdown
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
	// Finding data at fault is progress too.
	failed := !slices.ContainsFunc(c.Outcomes, func(o schedule.Outcome) bool {
		return o.Delivered > 0 || o.Deferred > 0 || o.Loss.Items > 0 && (c.DataAtFault || !health.Failing)
	})
	if !failed {
		fl.waited = 0
	}
	// A try on an old connection, from before the flush or with a destination still
	// to spare is not the flush's last.
	stale := result.NoAnswer && r.permit.MayBeStale
	if stale && len(fl.calls) > 0 {
		r.route.To.StartOver()
	}
	for _, f := range fl.calls {
		f.answered = f.answered || !result.NoAnswer && !result.Unsent
		if f.watchdog != nil && (!failed || result.Hint > 0 && f.WaitsOut(health.HintEnds)) {
			f.watchdog.Reset(f.FeedPatience(health.HintEnds, now))
		}
		switch {
		case !failed:
			if r.batches[0].ID <= f.upTo {
				f.progressed, f.quietSince = true, now
			}
		case c.Inconclusive, c.DataAtFault, c.Check && !health.Failing:
		case r.forFlush && !stale && r.route.To == fl.destinations.Active() && !fl.destinations.HasSpare():
			f.failed = true
		}
	}
}
