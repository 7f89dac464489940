package web

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/bucket"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/retryafter"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// RateLimit returns middleware that spends one of the limiter's tokens on each
// request. When there is none it answers 429 with Retry-After, and marks the
// request's span with [telemetry.RefusedByKey]. A nil limiter refuses nothing.
func RateLimit(limiter *resilience.Limiter) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		if limiter == nil {
			return next
		}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !limiter.Allow() {
				refuse(r.Context(), w, telemetry.ComponentLimiter, http.StatusTooManyRequests, limiter.RetryAfter())
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

// maxLimiterKeys bounds the memory of each RateLimitBy.
const maxLimiterKeys = 32 << 10

// RateLimitBy is [RateLimit] with a bucket for each key, such as a client's
// address or account. perSecond and burst are as for [resilience.NewLimiter].
// The empty string is a key like any other, and a nil key gives it to every
// request. Handlers wrapped by the same middleware share its buckets.
//
// At most 32,768 buckets are kept, whatever the length of their keys. A flood of
// new keys refills none of the first 24,576 that are in use; past those, the
// least used give way. Keys are never recorded.
func RateLimitBy(key func(*http.Request) string, perSecond float64, burst int) func(http.Handler) http.Handler {
	if key == nil {
		key = func(*http.Request) string { return "" }
	}
	buckets := keyed.New(maxLimiterKeys, bucketWorth)
	newBucket := func() *bucket.Bucket {
		b := new(bucket.Bucket)
		b.Init(perSecond, burst)
		return b
	}
	source := &record.Source{Name: string(telemetry.ComponentLimiter), Component: telemetry.ComponentLimiter}
	refusals := record.NewRefusals(source)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if tokens := buckets.Get(key(r), newBucket); !tokens.Allow() {
				refusals.Add(r.Context(), source)
				refuse(r.Context(), w, telemetry.ComponentLimiter, http.StatusTooManyRequests, tokens.RetryAfter())
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

func bucketWorth(b *bucket.Bucket, _ time.Duration) keyed.Worth {
	if b.Full() {
		return keyed.Idle
	}
	return keyed.Active
}

// Circuit returns middleware that counts a 5xx status or a panic as one of the
// breaker's failures. While the breaker is open it answers 503 with
// Retry-After, and marks the request's span with [telemetry.RefusedByKey]. The
// first request after that is the probe. A nil breaker refuses nothing.
//
// A response that streams is counted when it starts to, so a long stream does
// not keep the breaker half-open. A client that gives up after waiting a second
// or more for its answer is a failure too; see [ErrStalled]. Any other failure
// after the client has gone counts neither way.
func Circuit(breaker *resilience.Breaker) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		if breaker == nil {
			return next
		}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx := r.Context()
			// A request whose context has already ended gets no permit. It
			// passes a closed breaker uncounted, and is never a probe.
			permit, err := breaker.Allow(ctx)
			if err != nil && (errors.Is(err, resilience.ErrOpen) || breaker.State() != resilience.Closed) {
				refuse(ctx, w, telemetry.ComponentBreaker, http.StatusServiceUnavailable, breaker.RetryAfter())
				return
			}
			observer := &responseObserver{ctx: ctx, breaker: breaker, permit: permit}
			given := observer.body.install(r, &observer.hang.waiting)
			defer observer.body.uninstall(r, given)
			observer.hang.start(ctx, observer)
			defer observer.hang.stop()
			returned := false
			defer func() { observer.finish(returned) }()
			next.ServeHTTP(observer.wrap(w), given)
			returned = true
		})
	}
}

func refuse(ctx context.Context, w http.ResponseWriter, by telemetry.Component, status int, wait time.Duration) {
	record.Refused(ctx, by)
	retryafter.Set(w.Header(), wait)
	http.Error(w, http.StatusText(status), status)
}
