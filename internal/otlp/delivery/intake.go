package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
)

var errNoAnswer = record.Typed("timeout", errors.New("not delivered in time"))

// A contract is what an export call promises its caller when it returns. Each has a
// file of its own, named contract_*.go.
type contract interface {
	export(ctx context.Context, c *call, payload encode.Payload) error
}

// A call is an export call that has not returned.
type call struct {
	// expected says that a processor has counted the items already. Its losses are
	// then reported, and not returned.
	expected bool
	losses   ledger.Losses
	// delivered are the items that are known to have arrived, if it retries.
	delivered schedule.Ranges
	batch     *batch
	// ref pins the batch, so that it is not evicted before the call has been
	// able to put it in the spool.
	ref store.Ref
	// woken is nil unless the call waits for the response. The wait ends when the batch
	// is finished or, unless the call retries, at the first failure.
	woken   chan struct{}
	retries bool
	// refusal is the response that it got, if that may be about its data.
	refusal error
}

// wake ends the wait of c, which may be nil.
func (c *call) wake() {
	if c != nil {
		select {
		case c.woken <- struct{}{}:
		default:
		}
	}
}

// failed ends the wait of c, which may be nil, if its data was refused and stays queued. Data
// that was only too large goes on at once, and so does its call.
func (c *call) failed(o schedule.Outcome, result *wire.Result) {
	if c != nil && c.batch.Awaited && !c.retries && (o.Failures > 0 || o.Deferred > 0) {
		if c.wake(); result.Verdict != wire.NotNow {
			c.refusal = result.Err
		}
	}
}

// returnedLosses returns where the losses of c go, or nil if it cannot return them.
func (c *call) returnedLosses() *ledger.Losses {
	if c == nil || c.expected {
		return nil
	}
	return &c.losses
}

// An intake is the steps that all contracts share. But for wait, it is used under the
// lock.
type intake struct {
	queue        *queue
	ledger       *ledger.Ledger
	accounts     *accounts
	scheduler    *schedule.Scheduler
	destinations *backend.Group
	// stopped is closed when Shutdown has stopped sending.
	stopped <-chan struct{}

	calls  map[*call]struct{}
	closed bool
}

// enter queues payload for c. That leaves c.batch nil if there is nothing to send.
func (in *intake) enter(c *call, payload encode.Payload, now time.Time) error {
	if items := payload.Items + payload.Skipped; c.expected {
		in.ledger.Expect(-items)
		if in.closed { // the processor has outlived its exporter
			in.accounts.loseUnqueued(ledger.Dropped(items, ErrShutdown), nil, now)
		}
	}
	if in.closed {
		return ErrShutdown
	}
	if payload.Skipped > 0 {
		in.accounts.loseUnqueued(ledger.Dropped(payload.Skipped, ledger.Unencodable(payload.WhySkipped)), c.returnedLosses(), now)
	}
	if b := in.queue.add(payload, now); b != nil {
		in.calls[c], b.call, c.batch, c.ref = struct{}{}, c, b, in.queue.pin(b)
	}
	return nil
}

// failing reports whether the backend is.
func (in *intake) failing() bool { return in.destinations.Health().Failing }

// prompt reports whether a new batch can expect a response without delay.
func (in *intake) prompt() bool { return !in.scheduler.Behind() && !in.failing() }

// await says that c is going to wait.
func (c *call) await() { c.woken, c.batch.Awaited = make(chan struct{}, 1), true }

// wait returns nil when c is woken or does not wait, or else why it stopped waiting.
func (in *intake) wait(ctx context.Context, c *call, until time.Time) error {
	if c.woken == nil {
		return nil
	}
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-c.woken:
		return nil
	case <-in.stopped:
		return ErrShutdown
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
		return errNoAnswer
	}
}

// leave ends c. If its batch is unfinished, decide says what becomes of that.
func (in *intake) leave(c *call, decide func(*batch)) {
	delete(in.calls, c)
	in.queue.unpin(&c.ref)
	if !c.batch.Finished() {
		decide(c.batch)
	}
	c.batch.call, c.batch.Awaited = nil, false
}

// wakeAll ends the wait of the calls that do not retry.
func (in *intake) wakeAll() {
	for c := range in.calls {
		if !c.retries {
			c.wake()
		}
	}
}

// close makes later calls fail, and reports whether they did already.
func (in *intake) close() (already bool) {
	already, in.closed = in.closed, true
	return already
}

func (in *intake) idle() bool { return len(in.calls) == 0 }
