package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/store"
)

// handedOver is the contract of holdfast's processors, and of the exporters' own spans,
// whose caller may be the goroutine that records them. A call never waits for a response.
type handedOver struct {
	monitor *monitor
	intake  *intake
	spooler *spooler
	queue   *queue
	reports *observe.Reports
}

func (h *handedOver) export(_ context.Context, c *call, payload encode.Payload) (err error) {
	h.monitor.update(func(now time.Time) { err = h.intake.enter(c, payload, now) })
	if c.batch == nil {
		return err
	}
	if !payload.Own {
		err = h.spooler.spoolOrCompress(c, handOverWrite)
	}
	h.monitor.update(func(now time.Time) { h.leave(c, err, now) })
	return nil
}

// leave ends c, whose write to the spool had that result. It is called under the lock.
func (h *handedOver) leave(c *call, err error, now time.Time) {
	h.intake.leave(c, func(b *batch) {
		// The store writes what a slow disk has not, and reports one that hangs.
		if h.queue.keepOrDrop(b, now); err != nil && !b.Finished() && !errors.Is(err, store.ErrSlowDisk) {
			h.reports.Warn("write", err)
		}
	})
}
