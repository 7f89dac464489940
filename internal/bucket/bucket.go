// Package bucket is a token bucket with no metrics of its own, so that it is small
// enough to keep one for each client.
package bucket

import (
	"math"
	"sync/atomic"
	"time"
)

// tokenSlack allows for the rounding in a rate such as 1.0/3, so that a token is
// there at the very moment it is due.
const tokenSlack = 1e-12

// Bucket is safe for concurrent use and takes no lock. The zero value is empty,
// and stays so.
type Bucket struct {
	perSecond, burst float64
	start            time.Time

	// spent holds the float64 count of tokens taken or overflowed since start.
	// The bucket holds burst + earned - spent, so one word is its whole state.
	spent atomic.Uint64
}

// Init makes b a full bucket, as resilience.NewLimiter describes. Call it before
// any other method.
func (b *Bucket) Init(perSecond float64, burst int) {
	b.burst, b.start = float64(burst), time.Now()
	if math.IsInf(perSecond, 1) {
		b.burst = perSecond
	} else if perSecond > 0 {
		b.perSecond = perSecond
	}
}

// Allow takes a token and reports whether there was one.
func (b *Bucket) Allow() bool {
	elapsed := time.Since(b.start)
	for {
		spent := b.spent.Load()
		next, ok := b.take(math.Float64frombits(spent), elapsed)
		if !ok {
			return false
		}
		if b.spent.CompareAndSwap(spent, math.Float64bits(next)) {
			return true
		}
	}
}

// Full reports whether b has earned back every token that was taken.
func (b *Bucket) Full() bool {
	return math.Float64frombits(b.spent.Load()) <= b.earned(time.Since(b.start))
}

// RetryAfter returns the time until the next token: zero if there is one now,
// and the longest Duration if none will come.
func (b *Bucket) RetryAfter() time.Duration {
	elapsed, spent := time.Since(b.start), math.Float64frombits(b.spent.Load())
	if _, ok := b.take(spent, elapsed); ok {
		return 0
	}
	nanos := (spent + 1 - b.burst) / b.perSecond * float64(time.Second)
	if b.burst < 1 || nanos > math.MaxInt64/2 {
		return math.MaxInt64
	}
	// Rounding can leave the estimate a little short, so step up until take agrees.
	due := time.Duration(math.Round(nanos))
	for step := time.Nanosecond; ; step *= 2 {
		if _, ok := b.take(spent, due); ok {
			return due - elapsed
		}
		due += step
	}
}

// take returns what spent becomes if a token is taken, and whether one can be.
func (b *Bucket) take(spent float64, elapsed time.Duration) (float64, bool) {
	earned := b.earned(elapsed)
	if spent < earned {
		spent = earned // the bucket is full, and the rest has overflowed
	}
	return spent + 1, spent+1 <= earned+b.burst+tokenSlack
}

func (b *Bucket) earned(elapsed time.Duration) float64 {
	return float64(elapsed) * b.perSecond / float64(time.Second)
}
