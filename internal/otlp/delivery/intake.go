package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
)

var errNoAnswer = record.Typed("timeout", errors.New("not delivered in time"))

// A call is an export call that has not returned.
type call struct {
	// returnsLosses is false for a processor's call, whose losses are reported.
	returnsLosses bool
	losses        ledger.Losses
	batch         *batch
	// ref pins the batch, so that it is not evicted before the call has been
	// able to put it in the spool.
	ref store.Ref
	// woken is nil unless the call waits for the answer.
	woken chan struct{}
	// waitUntil is when it stops waiting, and full says that this is early.
	waitUntil time.Time
	full      bool
	// earlier is the ID of a full batch whose answer it waits for too, or zero.
	earlier uint64
	// unclear is the answer that it got, if that was unclear.
	unclear error
	// writeErr is why its batch is not safely in the spool.
	writeErr error
}

func (c *call) wake() {
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

// An intake takes the export calls' batches, and decides how long each call
// waits.
type intake struct {
	cfg     *Config
	monitor *monitor
	queue   *queue
	sender  *sender
	// stopped is closed when Shutdown has stopped sending.
	stopped <-chan struct{}

	// These are used under the lock.
	calls     map[*call]struct{}
	closed    bool
	gather    gatherClock
	admission admission
	// unanswered is the ID of the latest full batch whose call returned early.
	unanswered uint64
}

// take queues payload and, while the backend is healthy, waits for its answer.
// Items from a processor have been counted already, and are not waited for
// unless there is no queue.
func (in *intake) take(ctx context.Context, payload encode.Payload, fromProcessor bool) (err error) {
	c := &call{returnsLosses: !fromProcessor}
	in.monitor.update(func(now time.Time) { err = in.enter(c, payload, fromProcessor, now) })
	if c.batch == nil {
		return errors.Join(err, c.losses.Err(in.cfg.Signal.Noun))
	}
	var reason error
	if c.woken != nil {
		reason = in.wait(ctx, c)
	}
	if err = in.putAway(c); in.cfg.SpoolOrRefuse {
		return in.spoolOrRefuse(ctx, c, reason)
	}
	in.monitor.update(func(now time.Time) {
		in.leave(c, reason, now)
		if c.batch.Finished() {
			err = nil
		} else if c.unclear != nil {
			err = errors.Join(err, fmt.Errorf("%d %s %w: %w", c.batch.Items, in.cfg.Signal.Noun, ErrQueued, c.unclear))
		}
	})
	return errors.Join(c.losses.Err(in.cfg.Signal.Noun), err)
}

func (in *intake) enter(c *call, payload encode.Payload, fromProcessor bool, now time.Time) error {
	if items := payload.Items + payload.Skipped; fromProcessor {
		in.queue.ledger.Expect(-items)
		if in.closed { // the processor has outlived its exporter
			in.queue.loseUnqueued(ledger.Dropped(items, ErrShutdown), nil)
		}
	}
	if in.closed {
		return ErrShutdown
	}
	if payload.Skipped > 0 {
		in.queue.loseUnqueued(ledger.Dropped(payload.Skipped, ledger.Unencodable(payload.WhySkipped)), c)
	}
	if in.cfg.SpoolOrRefuse && payload.Items > 0 {
		if err := in.admission.admit(len(payload.Data)); err != nil {
			return err
		}
	}
	b := in.queue.add(payload, c, now)
	if b == nil {
		return nil
	}
	in.calls[c], c.batch, c.ref = struct{}{}, b, in.queue.store.Pin(b.entry)
	if since := in.sender.waitingSince(); in.unanswered > 0 && !since.IsZero() && now.Sub(since) >= in.cfg.AnswerWait {
		in.queue.scheduler.FallBehind() // as if the call of a full batch had waited in vain
	}
	healthy := !in.queue.scheduler.Behind() && !in.sender.destinations.Health().Failing
	// A background batch is never awaited: its caller may be the goroutine that
	// records the exporter's spans.
	b.Awaited = !b.Background && (in.cfg.NoQueue || healthy && !fromProcessor)
	if b.Awaited {
		c.woken = make(chan struct{}, 1)
		in.planWait(c, now)
	}
	return nil
}

// planWait decides how long c waits for its answer.
func (in *intake) planWait(c *call, now time.Time) {
	if in.cfg.NoQueue {
		c.waitUntil = now.Add(in.cfg.Destination.AttemptTimeout)
		return
	}
	wait, full := in.gather.wait(c.batch.Items, now)
	// A caller that outruns the backend is slowed down before the queue can fill.
	memory, disk := in.queue.store.Used()
	c.full = full && in.cfg.QuickFullBatches && memory+disk < in.cfg.Store.QueueBytes/4
	if c.full {
		c.waitUntil = now.Add(wait)
		return
	}
	// A flush is over only when the full batches before it are answered too.
	c.waitUntil, c.earlier, in.unanswered = now.Add(in.cfg.AnswerWait), in.unanswered, 0
}

// wait returns nil when c is woken, or why it stopped waiting.
func (in *intake) wait(ctx context.Context, c *call) error {
	timer := time.NewTimer(time.Until(c.waitUntil))
	defer timer.Stop()
	select {
	case <-c.woken:
		if c.earlier > 0 {
			in.waitForEarlier(ctx, c)
		}
		return nil
	case <-in.stopped:
		return ErrShutdown
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
		return errNoAnswer
	}
}

func (in *intake) waitForEarlier(ctx context.Context, c *call) {
	in.monitor.await(ctx, func(now time.Time) time.Time {
		if !c.batch.Finished() || !in.queue.scheduler.HoldsUpTo(c.earlier) || in.sender.destinations.Health().Failing || ctx.Err() != nil || !now.Before(c.waitUntil) {
			return time.Time{}
		}
		return c.waitUntil
	})
}

// putAway prepares the call's batch for waiting, if it is still needed: it writes
// it to the spool or, in a backlog, compresses it.
func (in *intake) putAway(c *call) error {
	b, stored := c.batch, in.queue.store
	var waits, pack bool
	in.monitor.locked(func(time.Time) {
		waits = !b.Finished() && !b.Background && !in.cfg.NoQueue
		pack = waits && stored.WantsPacked(b.entry, in.queue.scheduler.Behind())
	})
	if pack {
		c.ref.Pack()
	}
	if !waits || !stored.HasSpool() {
		return nil
	}
	c.writeErr = c.ref.Write()
	if c.writeErr != nil {
		return fmt.Errorf("%d %s are kept in memory but %w: %w", b.Items, in.cfg.Signal.Noun, ErrNotSpooled, c.writeErr)
	}
	c.writeErr = stored.Syncer.Commit()
	if c.writeErr != nil {
		return fmt.Errorf("%d %s are written but perhaps %w: %w", b.Items, in.cfg.Signal.Noun, ErrNotSpooled, c.writeErr)
	}
	return nil
}

// leave makes the batch the store's to keep, because its call is returning. If
// the call gave up waiting, reason says why.
func (in *intake) leave(c *call, reason error, now time.Time) {
	b := c.batch
	in.release(c, now)
	switch {
	case b.Finished():
	case in.cfg.NoQueue && b.Awaited:
		in.queue.drop(b, in.sender.destinations.Health().Explain(reason), now)
	default:
		if c.full {
			in.unanswered = max(in.unanswered, b.ID)
		} else if errors.Is(reason, errNoAnswer) {
			in.queue.scheduler.FallBehind()
		}
		if !in.queue.store.Keep(b.entry) && b.State() == schedule.Waiting {
			in.queue.drop(b, store.ErrOversized, now) // while there is a call to tell
		}
	}
	b.call, b.Awaited = nil, false
}

// release forgets a call that is returning, and unpins its batch.
func (in *intake) release(c *call, now time.Time) {
	delete(in.calls, c)
	in.gather.returned(now)
	in.queue.store.Unpin(&c.ref)
}

// failed ends the wait of the calls whose request has failed and will be retried,
// and of all calls if the backend is failing. It is called under the lock.
func (in *intake) failed(batches []*batch, result *wire.Result) {
	if in.cfg.NoQueue {
		return
	}
	for _, b := range batches {
		if b.call != nil && b.Awaited {
			b.call.wake()
			if result.Verdict == wire.Unclear {
				b.call.unclear = result.Err
			}
		}
	}
	if in.sender.destinations.Health().Failing {
		for c := range in.calls {
			c.wake()
		}
	}
}
