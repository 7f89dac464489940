package delivery

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// deliveredOrLost is the contract without a queue. A call lasts through the retries, and
// its batch ends with it.
type deliveredOrLost struct {
	monitor      *monitor
	intake       *intake
	queue        *queue
	destinations *backend.Group
	timeout      time.Duration
}

func (d *deliveredOrLost) export(ctx context.Context, c *call, payload encode.Payload) (err error) {
	c.retries = true
	d.monitor.update(func(now time.Time) {
		if err = d.intake.enter(c, payload, now); c.batch != nil {
			c.await()
		}
	})
	if c.batch == nil {
		return err
	}
	reason := d.intake.wait(ctx, c, time.Now().Add(d.timeout))
	d.monitor.update(func(now time.Time) {
		d.intake.leave(c, func(b *batch) { d.queue.drop(b, d.destinations.Health().Explain(reason), now) })
	})
	return nil
}
