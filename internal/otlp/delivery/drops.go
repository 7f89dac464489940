package delivery

import (
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
)

// A DropCounter counts items that were lost for one cause before they could be queued.
// It takes no lock, because a program that drops items is short of time already. They
// are in the counts at once, and are reported with the pipeline's next change.
type DropCounter struct {
	cause  error
	items  atomic.Int64
	ledger *ledger.Ledger
	wake   *time.Timer
}

// NewDropCounter returns a counter for a cause.
func (p *Pipeline) NewDropCounter(cause error) *DropCounter {
	c := &DropCounter{cause: cause, ledger: p.ledger}
	c.wake = time.AfterFunc(noticeWithin, func() { p.monitor.update(func(time.Time) {}) })
	c.wake.Stop()
	p.monitor.locked(func(time.Time) { p.accounts.drops = append(p.accounts.drops, c) })
	return c
}

// Add counts one item.
func (c *DropCounter) Add() {
	c.ledger.ExpectLoss(1)
	if c.items.Add(1) == 1 {
		c.wake.Reset(noticeWithin)
	}
}

// take returns what was counted since the last call. It is used under the lock.
func (c *DropCounter) take() ledger.Loss {
	items := int(c.items.Swap(0))
	c.ledger.ExpectLoss(-items)
	return ledger.Dropped(items, c.cause)
}
