package resilience

import (
	"errors"
	"math"
	"sync/atomic"
)

const (
	// retryCost is one retry in a budget's units. Whole units keep the sums
	// exact, so that ten tenths make a retry.
	retryCost = 1_000_000

	defaultBudgetEarning  = retryCost / 10
	defaultBudgetCapacity = 10 * retryCost
)

// ErrOverBudget is matched by the error of a call that was not retried because
// its [Budget] was spent.
var ErrOverBudget = errors.New("retry budget is spent")

// Budget limits the retries of the calls that share it to a fraction of their
// first attempts, so that an outage cannot multiply the load on a dependency.
// It never refuses a first attempt. Give it to calls with [WithBudget].
//
// It is safe for concurrent use and takes no lock. The zero value is the same
// as NewBudget(0.1, 10).
type Budget struct {
	configured        bool
	earning, capacity int64
	spent             atomic.Int64 // from 0, which is full, to capacity
}

// NewBudget returns a full budget. Each first attempt earns ratio of a retry,
// and up to burst retries are saved up. With a ratio of zero or less it never
// refills, and with a burst of zero or less it allows no retry.
//
// Retries therefore never exceed burst + ratio × calls. Time does not refill a
// budget, so set burst to the retries that a rarely used client may need in a row.
// A retry that is not made, because the caller left or a breaker opened during the
// wait, costs nothing. A call that a breaker refuses earns nothing.
//
// Every first attempt earns, as in Finagle's RetryBudget, while in gRPC's retry
// throttling only successes do. Savings are bounded by a count and do not expire.
func NewBudget(ratio float64, burst int) *Budget {
	b := &Budget{configured: true, capacity: int64(min(max(burst, 0), math.MaxInt32)) * retryCost}
	if ratio > 0 {
		// Rounding up makes three thirds a retry. The slack keeps the error in a
		// float from adding a unit.
		const slack = 1e-6
		b.earning = int64(math.Ceil(min(ratio*retryCost, float64(b.capacity)) - slack))
	}
	return b
}

func (b *Budget) limits() (earning, capacity int64) {
	if !b.configured {
		return defaultBudgetEarning, defaultBudgetCapacity
	}
	return b.earning, b.capacity
}

// earn credits a first attempt.
func (b *Budget) earn() {
	earning, _ := b.limits()
	b.deposit(earning)
}

// refund returns the cost of a retry that was not made after all.
func (b *Budget) refund() { b.deposit(retryCost) }

// deposit only reads a full budget, so healthy calls do not contend for it.
func (b *Budget) deposit(units int64) {
	for {
		spent := b.spent.Load()
		if spent == 0 || b.spent.CompareAndSwap(spent, max(spent-units, 0)) {
			return
		}
	}
}

// withdraw pays for a retry, and reports whether it could.
func (b *Budget) withdraw() bool {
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
