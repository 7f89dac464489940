package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/worker"
	"github.com/holdfast/holdfast/internal/record"
)

// A stopper ends a pipeline that has been flushed for the last time. It is called
// without the lock.
type stopper struct {
	monitor      *monitor
	intake       *intake
	queue        *queue
	maintainer   *store.Maintainer
	files        *store.Files
	scheduler    *schedule.Scheduler
	sender       *sender
	ownRequests  *ownRequests
	destinations *backend.Group
	spans        *observe.Spans
	stopSending  context.CancelFunc
	ledger       *ledger.Ledger
	reports      *observe.Reports
	noun         string
	// spoolDir is empty without a spool, or if the caller tells of what stays there.
	spoolDir string
}

// stop cancels the requests in flight, and leaves what is unsent in the spool or drops
// it. The reason is why the flush gave up, if it did.
func (s *stopper) stop(ctx context.Context, reason error) error {
	cause := record.Typed("shutdown", fmt.Errorf("at shutdown: %w", cmp.Or(reason, ErrShutdown)))
	s.quiesce()
	var left []*batch
	var refs []store.Ref // of those that can be written to the spool
	s.monitor.locked(func(time.Time) {
		s.maintainer.Close()
		for scheduled := range s.scheduler.All() {
			b := scheduled.Value.(*batch)
			if s.files.HasSpool() && b.call != nil {
				continue // its export call is still writing it
			}
			if left = append(left, b); s.files.HasSpool() && !b.entry.OnDisk() {
				refs = append(refs, s.queue.pin(b))
			}
		}
	})
	s.files.WriteAll(ctx, refs)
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
		if items := s.ledger.Counts().Queued; items > 0 && reason != nil && s.spoolDir != "" {
			s.reports.Warn("spooled", fmt.Errorf("%d %s stay in the spool at %s: %w", items, s.noun, s.spoolDir, cause))
		}
	})
	return errors.Join(s.destinations.Close(), s.files.Close(ctx))
}

// quiesce waits, a grace period each, for the requests and the export calls, which may
// be writing to the spool, and for the store's last tasks.
func (s *stopper) quiesce() {
	s.monitor.update(func(now time.Time) {
		s.sender.cancelAll()
		s.ownRequests.cancelBefore(now)
		s.stopSending()
	})
	s.monitor.awaitUntil(context.Background(), time.Now().Add(worker.Grace), func() bool {
		return s.sender.idle() && s.ownRequests.idle() && s.intake.idle()
	})
	s.monitor.update(func(time.Time) { s.maintainer.Stop() })
	s.monitor.awaitUntil(context.Background(), time.Now().Add(worker.Grace), func() bool { return !s.maintainer.Busy() })
}
