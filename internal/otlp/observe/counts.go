package observe

import (
	"slices"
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

	mu      sync.Mutex
	posted  bool
	pending []count
	resent  int64
}

// A count is items that are finished. The errorType is "" for those delivered.
type count struct {
	errorType string
	items     int64
}

// Delivered counts items that the backend accepted.
func (c *Counts) Delivered(items int) { c.finished("", items) }

// Lost counts items that were rejected or dropped.
func (c *Counts) Lost(loss ledger.Loss) { c.finished(record.ErrorType(loss.Cause), loss.Items) }

// Resent counts items that were sent again after an answer was lost.
func (c *Counts) Resent(items int) {
	c.add(func() { c.resent += int64(items) })
}

func (c *Counts) finished(errorType string, items int) {
	c.add(func() {
		i := slices.IndexFunc(c.pending, func(p count) bool { return p.errorType == errorType })
		if i < 0 {
			i, c.pending = len(c.pending), append(c.pending, count{errorType: errorType})
		}
		c.pending[i].items += int64(items)
	})
}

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
	pending, resent := c.pending, c.resent
	c.posted, c.pending, c.resent = false, nil, 0
	c.mu.Unlock()
	for _, p := range pending {
		c.metrics.Exported(p.items, p.errorType)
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
