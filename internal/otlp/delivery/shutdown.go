package delivery

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// A stopper ends a pipeline that has been flushed for the last time. It is called
// without the lock.
type stopper struct {
	monitor      *monitor
	intake       *intake
	queue        *queue
	store        *store.Store
	syncer       *store.Syncer
	tasks        *taskRunner
	scheduler    *schedule.Scheduler
	sender       *sender
	gapSender    *gapSender
	destinations *backend.Group
	spans        *observe.Spans
	stopSending  context.CancelFunc
}

// stop cancels the requests in flight, and leaves what is unsent in the spool or drops
// it for that cause.
func (s *stopper) stop(ctx context.Context, cause error) error {
	s.quiesce()
	var left []*batch
	var refs []store.Ref // of those that can be written to the spool
	s.monitor.locked(func(time.Time) {
		s.tasks.closed = true
		for scheduled := range s.scheduler.All() {
			b := scheduled.Value.(*batch)
			if s.store.HasSpool() && b.call != nil {
				continue // its export call is still writing it
			}
			if left = append(left, b); s.store.HasSpool() && !b.entry.OnDisk() {
				refs = append(refs, s.queue.pin(b))
			}
		}
	})
	s.write(ctx, refs)
	s.monitor.update(func(now time.Time) {
		for i := range refs {
			s.queue.unpin(&refs[i])
		}
		for _, b := range left {
			switch {
			case b.Finished():
			case b.entry.OnDisk():
				s.spans.LeftInSpool(&b.spans, now)
			default:
				s.queue.drop(b, cause, now)
			}
		}
	})
	return errors.Join(s.destinations.Close(), s.syncer.Close(ctx))
}

// quiesce waits, a grace period each, for the requests and the export calls, which may
// be writing to the spool, and for the store's last tasks.
func (s *stopper) quiesce() {
	s.monitor.update(func(time.Time) {
		s.sender.cancelAll()
		s.stopSending()
	})
	s.monitor.awaitUntil(context.Background(), time.Now().Add(worker.Grace), func() bool {
		return s.sender.idle() && s.gapSender.idle() && s.intake.idle()
	})
	s.monitor.update(func(time.Time) { s.store.Stop() })
	s.monitor.awaitUntil(context.Background(), time.Now().Add(worker.Grace), func() bool { return !s.store.Busy() })
}

// write puts batches in the spool, until a write fails or the store gives up on the disk.
func (s *stopper) write(ctx context.Context, refs []store.Ref) {
	if len(refs) == 0 {
		return
	}
	// A write that hangs outlives the pins. So it gets a ref of its own, and
	// compressed bytes, which are never reused.
	for i := range refs {
		refs[i].Pack()
	}
	copies := slices.Clone(refs)
	var written atomic.Int64
	var givenUp atomic.Bool
	_ = s.syncer.Sync(ctx, func() { // closing the store syncs again, and returns the error
		for i := 0; i < len(copies) && !givenUp.Load() && copies[i].Write() == nil; i++ {
			written.Add(1)
		}
	})
	givenUp.Store(true)
	copy(refs, copies[:written.Load()])
}
