package resilience

import (
	"errors"

	"github.com/holdfast/holdfast/internal/budget"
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
type Budget struct{ core budget.Budget }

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
	b := new(Budget)
	b.core.Init(ratio, burst)
	return b
}
