package delivery

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/ledger/forecast"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/telemetry"
)

var errHandedBack = errors.New("left with its sender")

// A batch joins what each part holds of one export call's data.
type batch struct {
	schedule.Batch
	entry *store.Entry
	spans observe.Batch
	// call is the export call that brought it, until that returns.
	call    *call
	retired bool
}

// A queue keeps the store, the scheduler, the ledger, the gaps and the observer
// in step as batches come and go. It is used under the lock.
type queue struct {
	store     *store.Store
	scheduler *schedule.Scheduler
	ledger    *ledger.Ledger
	observer  *observe.Observer
	gaps      gaps

	forecaster *forecast.Forecaster
	// takenBytes adds up what has come, but for the exporters' own spans.
	takenBytes int64
}

// add queues payload for c. It returns nil if that leaves nothing to send.
func (q *queue) add(payload encode.Payload, c *call, now time.Time) *batch {
	if payload.Items == 0 {
		return nil
	}
	q.ledger.Take(payload.Items)
	if !payload.Own {
		q.takenBytes += int64(len(payload.Data))
		if !q.gaps.off {
			q.gaps.SeeResource(encode.FirstResource(payload.Data))
		}
	} else if loss := q.observer.Spans.Admit(payload); loss.Items > 0 {
		q.lose(loss, nil) // which leaves no gap in the program's data
		return nil
	}
	b := q.track(q.store.Add(payload.Data, payload.Items, payload.Own, now), payload.Own)
	b.call = c
	return b
}

// track makes a batch of an entry.
func (q *queue) track(e *store.Entry, own bool) *batch {
	b := &batch{
		Batch: schedule.Batch{ID: e.ID, Born: e.Born, Items: e.Items, Size: e.Size, Background: own},
		entry: e,
		spans: q.observer.Spans.Queued(e.Born, e.Items, e.Size, own),
	}
	b.Value, e.Value = b, b
	q.scheduler.Add(&b.Batch, e.Waiting()[0].Lo)
	return b
}

// count enters an outcome in the ledger and the store.
func (q *queue) count(b *batch, o schedule.Outcome) {
	if o.Delivered > 0 {
		q.ledger.Deliver(o.Delivered)
		q.observer.Counts.Delivered(o.Delivered)
	}
	if o.Resent > 0 {
		q.ledger.Resend(o.Resent)
		q.observer.Counts.Resent(o.Resent)
	}
	if o.Loss.Items > 0 {
		b.spans.Lost(o.Loss, o.GaveUp)
		q.lose(o.Loss, b.call)
		if !b.Background {
			q.gaps.add(o.Loss, b.Born, b.Born)
		}
	}
	// A partial success does not say which items it rejects, so they are not kept.
	if o.GaveUp != "" && errors.Is(o.Loss.Kind, ledger.ErrRejected) {
		q.store.SetAside(b.entry, b.Settled()-o.Loss.Items, b.Settled(), o.Loss.Cause)
	}
	q.store.Settle(b.entry, 0, b.Settled())
}

// retire lets go of b if the scheduler has finished with it.
func (q *queue) retire(b *batch, now time.Time) {
	if !b.Finished() || b.retired {
		return
	}
	b.retired = true
	q.store.Remove(b.entry)
	q.observer.Spans.Finished(&b.spans, now)
	if b.call != nil {
		b.call.wake()
	}
}

// drop gives up what remains of b.
func (q *queue) drop(b *batch, cause error, now time.Time) {
	q.count(b, q.scheduler.Drop(&b.Batch, cause))
	q.retire(b, now)
}

// handBack forgets what remains of b, as if it had never been taken.
func (q *queue) handBack(b *batch, cause error, now time.Time) {
	q.ledger.Take(-q.scheduler.Drop(&b.Batch, cause).Loss.Items)
	b.spans.Lost(ledger.Loss{Kind: errHandedBack, Cause: cause}, telemetry.OutcomeCanceled)
	q.retire(b, now)
}

// loseUnqueued counts items that were lost before they could be queued.
func (q *queue) loseUnqueued(loss ledger.Loss, c *call) {
	if loss.Items > 0 {
		now := time.Now()
		q.ledger.Take(loss.Items)
		q.lose(loss, c)
		q.gaps.add(loss, now, now)
	}
}

// lose counts a loss and sees to it that someone hears: the export call c, if
// there is one that can return it, and otherwise the error handler.
func (q *queue) lose(loss ledger.Loss, c *call) {
	q.ledger.Lose(loss, time.Now())
	q.observer.Counts.Lost(loss)
	if c != nil && c.returnsLosses {
		c.losses.Add(loss)
	} else {
		q.observer.Reports.Lost(loss)
	}
}
