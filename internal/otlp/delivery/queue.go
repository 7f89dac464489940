package delivery

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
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

// A queue keeps the store, the scheduler, the spans and the accounts in step as
// batches come and go. Its exported methods are those of a store.Listener. It is used
// under the lock.
type queue struct {
	signal       *encode.Signal
	entries      *store.Entries
	rejects      *store.Rejects
	scheduler    *schedule.Scheduler
	spans        *observe.Spans
	ledger       *ledger.Ledger
	accounts     *accounts
	gaps         *gaps
	destinations *backend.Group
	forecaster   *forecast.Forecaster
	// takenBytes adds up what has come, but for the exporters' own spans.
	takenBytes int64
}

// add queues payload. It returns nil if that leaves nothing to send.
func (q *queue) add(payload encode.Payload, now time.Time) *batch {
	if payload.Items == 0 {
		return nil
	}
	q.ledger.Take(payload.Items)
	if !payload.Own {
		q.takenBytes += int64(len(payload.Data))
		q.gaps.seeResource(payload.Data)
	} else if loss := q.spans.Admit(payload); loss.Items > 0 {
		q.accounts.lose(loss, nil) // which leaves no gap in the program's data
		return nil
	}
	b := q.track(q.entries.Add(payload.Data, payload.Items, payload.Own, now), payload.Own)
	b.Time = cmp.Or(q.signal.FirstTime(payload.Data), now)
	return b
}

// track makes a batch of an entry.
func (q *queue) track(e *store.Entry, own bool) *batch {
	b := &batch{
		Batch: schedule.Batch{ID: e.ID, Born: e.Born, Items: e.Items, Size: e.Size, Own: own},
		entry: e,
		spans: q.spans.Queued(e.Born, e.Items, e.Size, own),
	}
	b.Value, e.Value = b, b
	q.scheduler.Add(&b.Batch, slices.Clone(e.Waiting()), e.Deferred())
	return b
}

// pin keeps the bytes of b readable, without the lock, until unpin.
func (q *queue) pin(b *batch) store.Ref { return q.entries.Pin(b.entry) }

func (q *queue) unpin(ref *store.Ref) { q.entries.Unpin(ref) }

// keep makes b count toward the queue's limits. It returns false if b alone is over them.
func (q *queue) keep(b *batch) bool { return q.entries.Keep(b.entry) }

// keepOrDrop is keep, and drops a batch that is too large while there is a call to tell.
func (q *queue) keepOrDrop(b *batch, now time.Time) {
	if !q.keep(b) && !b.Sending() {
		q.drop(b, store.ErrOversized, now)
	}
}

// count enters an outcome in the accounts and the store.
func (q *queue) count(b *batch, o schedule.Outcome) {
	if o.Delivered > 0 {
		q.accounts.delivered(o.Delivered)
		if b.call != nil && b.call.retries && o.Loss.Items == 0 {
			b.call.delivered.AddAll(o.Settled, 0)
		}
	}
	if o.Resent > 0 {
		q.accounts.resent(o.Resent)
	}
	if o.Loss.Items > 0 {
		b.spans.Lost(o.Loss, o.GaveUp)
		q.accounts.lose(o.Loss, b.call.returnedLosses())
		if !b.Own {
			q.gaps.add(o.Loss.During(b.Born, b.Born))
		}
	}
	for _, items := range o.Settled {
		// A partial success does not say which items it rejects, so they are not kept.
		if o.GaveUp != "" && errors.Is(o.Loss.Kind, ledger.ErrRejected) {
			q.rejects.Add(b.entry, items.Lo, items.Hi, o.Loss.Cause)
		}
		q.entries.Settle(b.entry, items.Lo, items.Hi)
	}
	if b.Deferred() { // perhaps since the last of its good items have gone
		q.entries.SetDeferred(b.entry, true)
	}
}

// retire lets go of b if the scheduler has finished with it.
func (q *queue) retire(b *batch, now time.Time) {
	if !b.Finished() || b.retired {
		return
	}
	b.retired = true
	q.entries.Remove(b.entry)
	q.spans.Finished(&b.spans, now)
	b.call.wake()
}

// drop gives up what remains of b.
func (q *queue) drop(b *batch, cause error, now time.Time) {
	q.count(b, q.scheduler.Drop(&b.Batch, cause))
	q.retire(b, now)
}

// abandon leaves what remains of b in the spool if it is there, and otherwise drops it.
func (q *queue) abandon(b *batch, cause error, now time.Time) {
	switch {
	case b.Finished():
	case b.entry.OnDisk():
		q.spans.LeftInSpool(&b.spans, now)
	default:
		q.drop(b, cause, now)
	}
}

// handBack forgets what remains of b, as if it had never been taken.
func (q *queue) handBack(b *batch, cause error, now time.Time) {
	q.ledger.Take(-q.scheduler.Drop(&b.Batch, cause).Loss.Items)
	b.spans.Lost(ledger.Loss{Kind: errHandedBack, Cause: cause}, telemetry.OutcomeCanceled)
	q.retire(b, now)
}

func (q *queue) Found(items int) {
	q.ledger.Find(items)
	if !q.scheduler.Behind() {
		q.destinations.ExpectBacklog()
	}
	q.scheduler.Outage(time.Now())
}

func (q *queue) FoundNotes(notes []store.Note) { q.gaps.restore(notes, time.Now()) }

func (q *queue) Loaded(e *store.Entry) { q.track(e, false) }

func (q *queue) Unloaded(e *store.Entry) {
	b := e.Value.(*batch)
	q.scheduler.Withdraw(&b.Batch)
	q.spans.LeftInSpool(&b.spans, time.Now())
}

func (q *queue) Evicted(e *store.Entry, cause error) {
	q.noteLimit(cause)
	q.drop(e.Value.(*batch), cause, time.Now())
}

func (q *queue) Lost(items int, from, to time.Time, cause error) {
	q.noteLimit(cause)
	loss := ledger.Dropped(items, cause)
	q.accounts.lose(loss, nil)
	q.gaps.add(loss.During(from, to))
}

// LostStranded leaves no gap, since the items were not for this backend.
func (q *queue) LostStranded(items int, cause error) {
	q.ledger.Find(items)
	q.accounts.lose(ledger.Dropped(items, cause), nil)
}

// noteLimit tells the forecaster if a loss is for one of the limits.
func (q *queue) noteLimit(cause error) {
	if limit, ok := store.LimitBehind(cause); ok {
		q.forecaster.Overflowed(limit, time.Now())
	}
}
