package delivery

import (
	"time"

	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
	"github.com/holdfast/holdfast/transport/otlp/internal/ledger"
	"github.com/holdfast/holdfast/transport/otlp/internal/observe"
	"github.com/holdfast/holdfast/transport/otlp/internal/schedule"
	"github.com/holdfast/holdfast/transport/otlp/internal/store"
)

// A batch joins what each part holds of one export call's data.
type batch struct {
	schedule.Batch
	entry *store.Entry
	spans observe.Batch
	// call is the export call that brought it, until that returns.
	call *call
}

// A queue keeps the store, the scheduler, the ledger and the observer in step
// as batches come and go. It is used under the lock.
type queue struct {
	store     *store.Store
	scheduler *schedule.Scheduler
	ledger    *ledger.Ledger
	observer  *observe.Observer
	batches   map[uint64]*batch
}

// add queues payload for c. It returns nil if that leaves nothing to send.
func (q *queue) add(payload encode.Payload, c *call, now time.Time) *batch {
	payload, loss := q.observer.Spans.Admit(payload)
	q.loseUnqueued(loss, nil)
	if payload.Items == 0 {
		return nil
	}
	b := q.track(q.store.Add(payload.Data, payload.Items, payload.OwnBytes, now), payload.OwnBytes)
	b.call = c
	return b
}

// replay queues what an earlier run left in the spool.
func (q *queue) replay(found []*store.Entry, now time.Time) {
	for _, e := range found {
		q.track(e, 0)
		q.scheduler.Outage(now)
	}
	q.trim(now) // before anything is sent: the limit may be smaller than it was
}

// track makes a batch of an entry, of which ownBytes are the exporters' own spans.
func (q *queue) track(e *store.Entry, ownBytes int) *batch {
	b := &batch{
		Batch: schedule.Batch{ID: e.ID, Born: e.Born, Items: e.Items, Size: e.Size, Background: ownBytes == e.Size},
		entry: e,
		spans: q.observer.Spans.Queued(e.Born, e.Items, e.Size, ownBytes),
	}
	q.batches[b.ID] = b
	q.scheduler.Add(&b.Batch)
	q.ledger.Take(b.Items)
	return b
}

// count enters an outcome in the ledger.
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
	}
}

// retire lets go of b if the scheduler has finished with it.
func (q *queue) retire(b *batch, now time.Time) {
	if !b.Finished() || q.batches[b.ID] == nil {
		return
	}
	delete(q.batches, b.ID)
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

// expire drops the batches that are too old, and returns when the next will be.
func (q *queue) expire(now time.Time) time.Time {
	return q.store.Expire(now, func(e *store.Entry, cause error) { q.drop(q.batches[e.ID], cause, now) })
}

// trim drops the oldest batches until the store is within its limits.
func (q *queue) trim(now time.Time) {
	q.store.Trim(func(e *store.Entry, cause error) { q.drop(q.batches[e.ID], cause, now) })
}

// loseUnqueued counts items that were lost before they could be queued.
func (q *queue) loseUnqueued(loss ledger.Loss, c *call) {
	if loss.Items > 0 {
		q.ledger.Take(loss.Items)
		q.lose(loss, c)
	}
}

// lose counts a loss and sees to it that someone hears: the export call c, if
// there is one that can return it, and otherwise the error handler.
func (q *queue) lose(loss ledger.Loss, c *call) {
	q.ledger.Lose(loss)
	q.observer.Counts.Lost(loss)
	if c != nil && c.returnsLosses {
		c.losses.Add(loss)
	} else {
		q.observer.Reports.Lost(loss)
	}
}
