package resilience

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

const (
	defaultTries = 3
	defaultBase  = 100 * time.Millisecond
	defaultCap   = 30 * time.Second
	unlimited    = math.MaxInt
)

// Retry is a backoff policy: how many attempts to make, and how long to wait
// between them. It is an immutable, comparable value with no clock and no
// randomness.
//
// The zero value makes 3 attempts, with delays that double from 100 ms.
type Retry struct {
	tries     int
	base, cap time.Duration
}

// Tries returns a policy of n attempts in all, the first included. An n below
// 1 means 1.
func Tries(n int) Retry { return Retry{tries: max(n, 1)} }

// Forever returns a policy whose attempts never run out.
func Forever() Retry { return Retry{tries: unlimited} }

// Base returns r with d as its first delay. Zero or less means the default of
// 100 ms, so that a missing setting cannot make a tight loop.
func (r Retry) Base(d time.Duration) Retry {
	r.base = max(d, 0)
	return r
}

// Cap returns r with d as its longest delay. Zero or less means the default:
// 30 s, or the base if that is longer.
func (r Retry) Cap(d time.Duration) Retry {
	r.cap = max(d, 0)
	return r
}

// Delay returns the wait after the nth failure in a row: min(cap, base·2ⁿ⁻¹).
// It is zero for n below 1.
func (r Retry) Delay(n int) time.Duration {
	if n < 1 {
		return 0
	}
	base := cmp.Or(r.base, defaultBase)
	ceiling := cmp.Or(r.cap, max(defaultCap, base))
	// Shifting the ceiling down cannot overflow, as shifting the base up can.
	if base > ceiling>>(n-1) {
		return ceiling
	}
	return base << (n - 1)
}

// MaxAttempts returns the number of attempts in all, or 0 and false for
// [Forever].
func (r Retry) MaxAttempts() (n int, limited bool) {
	if r.tries == unlimited {
		return 0, false
	}
	return cmp.Or(r.tries, defaultTries), true
}

// Exhausted reports whether the policy allows no attempt after that many
// failures in a row.
func (r Retry) Exhausted(failures int) bool {
	n, limited := r.MaxAttempts()
	return limited && failures >= n
}

// String describes the policy, as in "5 tries, 100ms doubling to 2s".
func (r Retry) String() string {
	tries := "forever"
	if n, limited := r.MaxAttempts(); n == 1 {
		return "1 try"
	} else if limited {
		tries = fmt.Sprintf("%d tries", n)
	}
	return fmt.Sprintf("%s, %v doubling to %v", tries, r.Delay(1), r.Delay(math.MaxInt))
}
