package delivery

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/store"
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
		l.batches = append(l.batches, b)
		if q.store.HasSpool() && !b.entry.OnDisk() {
			l.refs = append(l.refs, q.store.Pin(b.entry))
		}
	}
	return l
}

// write puts in the spool what is only in memory, until a write fails or the
// store gives up on the disk. It is called without the lock.
func (l *leftovers) write(ctx context.Context, syncer *store.Syncer) {
	if len(l.refs) == 0 {
		return
	}
	// A write that hangs outlives the pins. So it gets a ref of its own, and
	// compressed bytes, which are never reused.
	for i := range l.refs {
		l.refs[i].Pack()
	}
	refs := slices.Clone(l.refs)
	var written atomic.Int64
	var givenUp atomic.Bool
	_ = syncer.Sync(ctx, func() { // closing the store syncs again, and returns the error
		for i := 0; i < len(refs) && !givenUp.Load() && refs[i].Write() == nil; i++ {
			written.Add(1)
		}
	})
	givenUp.Store(true)
	copy(l.refs, refs[:written.Load()])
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
