// Package budget implements resilience.Budget, which documents its behavior.
package budget

import (
	"math"
	"sync/atomic"
)

const (
	// retryCost is one retry in a budget's units. Whole units keep the sums
	// exact, so that ten tenths make a retry.
	retryCost = 1_000_000

	defaultEarning  = retryCost / 10
	defaultCapacity = 10 * retryCost
)

// Budget is safe for concurrent use. The zero value has the default limits.
type Budget struct {
	configured        bool
	earning, capacity int64
	spent             atomic.Int64 // from 0, which is full, to capacity
}

// Init sets the limits. Call it before any other method, or not at all.
func (b *Budget) Init(ratio float64, burst int) {
	b.configured, b.capacity = true, int64(min(max(burst, 0), math.MaxInt32))*retryCost
	if ratio > 0 {
		// Rounding up makes three thirds a retry. The slack keeps the error in a
		// float from adding a unit.
		const slack = 1e-6
		b.earning = int64(math.Ceil(min(ratio*retryCost, float64(b.capacity)) - slack))
	}
}

func (b *Budget) limits() (earning, capacity int64) {
	if !b.configured {
		return defaultEarning, defaultCapacity
	}
	return b.earning, b.capacity
}

// Earn credits a first attempt.
func (b *Budget) Earn() {
	earning, _ := b.limits()
	b.deposit(earning)
}

// Refund returns the cost of a retry that was not made after all.
func (b *Budget) Refund() { b.deposit(retryCost) }

// deposit only reads a full budget, so healthy calls do not contend for it.
func (b *Budget) deposit(units int64) {
	for {
		spent := b.spent.Load()
		if spent == 0 || b.spent.CompareAndSwap(spent, max(spent-units, 0)) {
			return
		}
	}
}

// Withdraw pays for a retry, and reports whether it could.
func (b *Budget) Withdraw() bool {
	_, capacity := b.limits()
	for {
		spent := b.spent.Load()
		if spent+retryCost > capacity {
			return false
		}
		if b.spent.CompareAndSwap(spent, spent+retryCost) {
			return true
		}
	}
}
