package observe

import (
	"sync"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/transport/otlp/internal/ledger"
	"github.com/holdfast/holdfast/transport/otlp/internal/worker"
)

// Counts feeds the exporter's metrics. Counts are added up while the worker is
// busy, so that they take one task however many there are.
type Counts struct {
	worker  *worker.Worker
	source  *record.Source
	metrics *record.Exporter

	mu sync.Mutex
	// pending holds items by error.type, which is "" for those delivered.
	pending []count
}

type count struct {
	errorType string
	items     int64
}

// Delivered counts items that the backend accepted.
func (c *Counts) Delivered(items int) { c.add("", items) }

// Lost counts items that were rejected or dropped.
func (c *Counts) Lost(loss ledger.Loss) { c.add(record.ErrorType(loss.Cause), loss.Items) }

func (c *Counts) add(errorType string, items int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.pending {
		if c.pending[i].errorType == errorType {
			c.pending[i].items += int64(items)
			return
		}
	}
	if c.pending = append(c.pending, count{errorType, int64(items)}); len(c.pending) == 1 {
		c.worker.Post(c.publish)
	}
}

func (c *Counts) publish() {
	c.mu.Lock()
	pending := c.pending
	c.pending = nil
	c.mu.Unlock()
	for _, p := range pending {
		c.metrics.Exported(p.items, p.errorType)
	}
}

func (c *Counts) breakerState(state circuit.State) {
	if !c.worker.Overloaded() {
		c.worker.Post(func() { c.source.BreakerState(state) })
	}
}
