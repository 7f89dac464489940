package observe

import (
	"sync"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/worker"
	"github.com/holdfast/holdfast/internal/record"
)

// Counts feeds the exporter's metrics. Counts are added up while the worker is
// busy, so that they take one task however many there are.
type Counts struct {
	worker  *worker.Worker
	metrics *record.Exporter

	mu                sync.Mutex
	posted            bool
	delivered, resent int64
	lost              ledger.Losses
}

// Delivered counts items that the backend accepted.
func (c *Counts) Delivered(items int) { c.add(func() { c.delivered += int64(items) }) }

// Lost counts items that were rejected or dropped.
func (c *Counts) Lost(loss ledger.Total) { c.add(func() { c.lost.Add(loss) }) }

// Resent counts items that were sent again though they may have been stored.
func (c *Counts) Resent(items int) { c.add(func() { c.resent += int64(items) }) }

func (c *Counts) add(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	if !c.posted {
		c.posted = c.worker.Post(c.publish)
	}
}

func (c *Counts) publish() {
	c.mu.Lock()
	delivered, resent, lost := c.delivered, c.resent, c.lost
	c.posted, c.delivered, c.resent, c.lost = false, 0, 0, nil
	c.mu.Unlock()
	if delivered > 0 {
		c.metrics.Exported(delivered, "")
	}
	for _, loss := range lost {
		c.metrics.Exported(loss.Items, loss.Reason)
	}
	if resent > 0 {
		c.metrics.Resent(resent)
	}
}

func (c *Counts) breakerState(breaker *record.Source, state circuit.State) {
	if !c.worker.Overloaded() {
		c.worker.Post(func() { breaker.BreakerState(state) })
	}
}
