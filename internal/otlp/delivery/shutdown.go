package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/record"
)

// Shutdown flushes as Flush does, and then stops for good. What remains stays
// in the spool, or is dropped. The error counts what was lost meanwhile.
//
// Later calls wait for the first and return nil.
func (p *Pipeline) Shutdown(ctx context.Context, feed Feed) (err error) {
	sending, cancel := p.Reserve.Limit(ctx)
	defer cancel()
	f := p.flusher.begin(sending, feed, true)
	var again bool
	p.monitor.locked(func(time.Time) {
		if again = p.intake.close(); again {
			p.flusher.end(f) // the first call tells of the losses
		}
	})
	if again {
		select {
		case <-p.done:
		case <-ctx.Done():
		}
		return nil
	}
	defer close(p.done)
	p.spoolAll()
	closeErr := p.stop(ctx, p.flusher.drain(sending, f))
	p.monitor.locked(func(time.Time) { err = p.flusher.end(f).Err(p.signal.Noun) })
	p.journals.Close()
	p.observer.Close()
	return errors.Join(p.named(err), p.named(closeErr))
}

// stop cancels the requests in flight, and leaves what is unsent in the spool or drops
// it. The reason is why the flush gave up, if it did.
func (p *Pipeline) stop(ctx context.Context, reason error) error {
	cause := record.Typed("shutdown", fmt.Errorf("at shutdown: %w", cmp.Or(reason, ErrShutdown)))
	p.quiesce()
	var left []*batch
	var refs []store.Ref // of those that can be written to the spool
	p.monitor.locked(func(time.Time) {
		p.maintainer.Close()
		for scheduled := range p.scheduler.All() {
			b := scheduled.Value.(*batch)
			if p.files.HasSpool() && b.call != nil {
				continue // its export call is still writing it
			}
			if left = append(left, b); p.files.HasSpool() && !b.entry.OnDisk() {
				refs = append(refs, p.queue.pin(b))
			}
		}
	})
	p.files.WriteAll(ctx, refs)
	p.monitor.update(func(now time.Time) {
		for i := range refs {
			p.queue.unpin(&refs[i])
		}
		for _, b := range left {
			p.queue.abandon(b, cause, now)
		}
		if items := p.ledger.Counts().Queued; items > 0 && reason != nil && p.spoolDir != "" {
			p.Warn("spooled", fmt.Errorf("%d %s stay in the spool at %s: %w", items, p.signal.Noun, p.spoolDir, cause))
		}
	})
	return errors.Join(p.destinations.Close(), p.files.Close(ctx))
}

// quiesce waits, a grace period each, for the requests and the export calls, which may
// be writing to the spool, and for the store's last tasks.
func (p *Pipeline) quiesce() {
	p.monitor.update(func(now time.Time) {
		p.sender.cancelAll()
		p.ownRequests.cancelBefore(now)
		p.stopSending()
	})
	p.monitor.awaitBriefly(func() bool { return p.sender.idle() && p.ownRequests.idle() && p.intake.idle() })
	p.monitor.update(func(time.Time) { p.maintainer.Stop() })
	p.monitor.awaitBriefly(func() bool { return !p.maintainer.Busy() })
}
