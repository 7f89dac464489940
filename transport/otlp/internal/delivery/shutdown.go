package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// Shutdown flushes as Flush does, and then stops for good. What remains stays
// in the spool, or is dropped. The error counts what was lost meanwhile.
//
// Later calls wait for the first and return nil.
func (p *Pipeline) Shutdown(ctx context.Context, feed Feed) error {
	p.mu.Lock()
	f := p.beginFlush(ctx, feed, true)
	if p.closed {
		_ = p.endFlush(f, nil) // the first call tells of the losses
		p.mu.Unlock()
		select {
		case <-p.done:
		case <-ctx.Done():
		}
		return nil
	}
	defer close(p.done)
	p.closed = true
	reason := cmp.Or(p.drain(ctx, f), ErrShutdown)
	p.halt()
	p.clear(record.Typed("shutdown", fmt.Errorf("at shutdown: %w", reason)))
	err := p.endFlush(f, nil)
	p.mu.Unlock()
	return errors.Join(err, p.named(p.release(ctx)))
}

// halt cancels the requests in flight, and waits for them and for the export
// calls, which may be writing to the spool.
func (p *Pipeline) halt() {
	p.stopped = true
	p.stop()
	until := time.Now().Add(grace)
	for (len(p.flights) > 0 || p.callers > 0 || p.pacing) && time.Now().Before(until) {
		p.await(context.Background(), until)
	}
}

// clear leaves the remaining batches in the spool, or drops them.
func (p *Pipeline) clear(cause error) {
	canStore := p.spool != nil
	for _, b := range slices.Collect(p.queue.all()) {
		if b.finished() || b.caller != nil && p.spool != nil {
			continue // its export call is still writing it
		}
		if canStore && !b.onDisk {
			canStore = p.store(b) == nil
		}
		switch {
		case b.finished():
		case !b.onDisk:
			p.abandon(b, cause, time.Now())
		case b.call != nil && !b.flying:
			b.outcome = telemetry.OutcomeCanceled
			p.recordEnd(b, time.Now())
		}
	}
	p.pump(time.Now())
}

// release ends the workers, and frees the connections and the spool.
func (p *Pipeline) release(ctx context.Context) error {
	err := p.wire.Close()
	if p.removals.close(ctx) {
		p.report(p.named(errors.New("some finished batches stay in the spool, and the next start will send them")))
	}
	if p.spool != nil {
		err = errors.Join(err, p.spool.Close())
	}
	// The other workers run the application's code, so they get one grace
	// period and no more. That goes for the meter too, which waits for the
	// application's callbacks before it lets go of ours.
	p.spans.close(p.life)
	p.reports.post(p.metrics.Close)
	p.reports.close(p.life)
	return err
}
