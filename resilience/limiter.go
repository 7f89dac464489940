package resilience

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/bucket"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// Limiter is a token bucket. It is safe for concurrent use and takes no lock.
// The zero value refuses everything.
type Limiter struct {
	tokens   bucket.Bucket
	source   record.Source
	refusals record.Refusals
}

// NewLimiter returns a full bucket of burst tokens that gains perSecond tokens
// each second. A rate of zero or less never refills it, and a burst of zero or
// less refuses everything. A rate of math.Inf(1) refuses nothing.
//
// The limiter keeps fractions of a token, and never allows more than burst +
// perSecond × the seconds elapsed.
func NewLimiter(perSecond float64, burst int, opts ...Option) *Limiter {
	var s option.Settings
	apply(&s, telemetry.ComponentLimiter, opts)
	l := &Limiter{source: s.Source, refusals: record.NewRefusals(&s.Source)}
	l.tokens.Init(perSecond, burst)
	return l
}

// Allow takes a token and reports whether there was one. It never waits.
func (l *Limiter) Allow() bool {
	if l.tokens.Allow() {
		return true
	}
	l.refusals.Add(context.Background(), &l.source)
	return false
}

// RetryAfter returns the time until the next token: zero if there is one now,
// and the longest Duration if none will come. It reserves nothing, so another
// caller may take that token first.
func (l *Limiter) RetryAfter() time.Duration { return l.tokens.RetryAfter() }
