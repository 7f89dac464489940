package resilience

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// tokenSlack allows for the rounding in a rate such as 1.0/3, so that a token is
// there at the very moment it is due.
const tokenSlack = 1e-12

// Limiter is a token bucket. It is safe for concurrent use and takes no lock.
// The zero value refuses everything.
type Limiter struct {
	perSecond, burst float64
	start            time.Time
	source           record.Source
	refusals         record.Refusals

	// spent holds the float64 count of tokens taken or overflowed since start.
	// The bucket holds burst + earned - spent, so one word is its whole state.
	spent atomic.Uint64
}

// NewLimiter returns a full bucket of burst tokens that gains perSecond tokens
// each second. A rate of zero or less never refills it, and a burst of zero or
// less refuses everything. A rate of math.Inf(1) refuses nothing.
func NewLimiter(perSecond float64, burst int, opts ...Option) *Limiter {
	var s settings
	s.apply(telemetry.ComponentLimiter, opts)
	l := &Limiter{burst: float64(burst), start: time.Now(), source: s.source, refusals: record.NewRefusals(&s.source)}
	if math.IsInf(perSecond, 1) {
		l.burst = perSecond
	} else if perSecond > 0 {
		l.perSecond = perSecond
	}
	return l
}

// Allow takes a token and reports whether there was one. It never waits.
func (l *Limiter) Allow() bool {
	elapsed := time.Since(l.start)
	for {
		spent := l.spent.Load()
		next, ok := l.take(math.Float64frombits(spent), elapsed)
		if !ok {
			l.refusals.Add(context.Background(), &l.source)
			return false
		}
		if l.spent.CompareAndSwap(spent, math.Float64bits(next)) {
			return true
		}
	}
}

// RetryAfter returns the time until the next token: zero if there is one now,
// and the longest Duration if none will come. It reserves nothing, so another
// caller may take that token first.
func (l *Limiter) RetryAfter() time.Duration {
	elapsed, spent := time.Since(l.start), math.Float64frombits(l.spent.Load())
	if _, ok := l.take(spent, elapsed); ok {
		return 0
	}
	nanos := (spent + 1 - l.burst) / l.perSecond * float64(time.Second)
	if l.burst < 1 || nanos > math.MaxInt64/2 {
		return math.MaxInt64
	}
	// Rounding can leave the estimate a little short, so step up until take agrees.
	due := time.Duration(math.Round(nanos))
	for step := time.Nanosecond; ; step *= 2 {
		if _, ok := l.take(spent, due); ok {
			return due - elapsed
		}
		due += step
	}
}

// take returns what spent becomes if a token is taken, and whether one can be.
func (l *Limiter) take(spent float64, elapsed time.Duration) (float64, bool) {
	earned := float64(elapsed) * l.perSecond / float64(time.Second)
	if spent < earned {
		spent = earned // the bucket is full, and the rest has overflowed
	}
	return spent + 1, spent+1 <= earned+l.burst+tokenSlack
}
