package delivery

import (
	"time"

	"github.com/holdfast/holdfast/transport/otlp/internal/store"
)

// leftovers are the batches that Shutdown could not send.
type leftovers struct {
	batches []*batch
	// refs pin those that can be written to the spool.
	refs []store.Ref
}

// collectLeftovers takes the queue's batches, oldest first. It is called under
// the lock, once sending has stopped.
func collectLeftovers(q *queue) *leftovers {
	l := new(leftovers)
	for scheduled := range q.scheduler.All() {
		b := scheduled.Value.(*batch)
		if q.store.HasSpool() && b.call != nil {
			continue // its export call is still writing it
		}
		if l.batches = append(l.batches, b); q.store.HasSpool() && !b.entry.OnDisk() {
			l.refs = append(l.refs, q.store.Pin(b.entry))
		}
	}
	return l
}

// write puts in the spool what is only in memory, until a write fails. It is
// called without the lock.
func (l *leftovers) write() {
	for i := range l.refs {
		if l.refs[i].Write() != nil {
			return
		}
	}
}

// settle drops the batches that are not on disk. It is called under the lock.
func (l *leftovers) settle(q *queue, cause error, now time.Time) {
	for i := range l.refs {
		q.store.Unpin(&l.refs[i])
	}
	for _, b := range l.batches {
		switch {
		case b.Finished():
		case b.entry.OnDisk():
			q.observer.Spans.LeftInSpool(&b.spans, now)
		default:
			q.drop(b, cause, now)
		}
	}
}
