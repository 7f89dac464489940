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
// address or account. perSecond and burst are as for [resilience.NewLimiter]. The
// empty string is a key like any other, and a nil key gives it to every request.
// Handlers wrapped by the same middleware share its buckets.
//
// A new key starts with a full bucket, so choose keys that clients cannot make up,
// or put a RateLimit outside. Keys are never recorded.
//
// At most 32,768 buckets are kept, by a hash of the key. The first 24,576 keep
// their place until they are full again, so a flood of new keys cannot reset them.
// Further keys share the rest of the table, where the least used are evicted. A
// key is never refused for lack of room.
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

// Circuit returns middleware that guards a handler with a breaker. While the
// breaker is open or its probe is running, it answers 503 with Retry-After, and
// marks the request's span with [telemetry.RefusedByKey]. The probe is the first
// request to arrive after the time open. A nil breaker refuses nothing.
//
// A request is a failure if the handler:
//
//   - sends a 5xx status;
//   - panics, in which case the panic carries on;
//   - returns with nothing written after the request's deadline;
//   - has kept the client waiting for a second or more when the client leaves or
//     the deadline passes. That counts at once, even if the handler never returns;
//     see [ErrStalled].
//
// If the client left sooner, a failure or an empty return counts neither way. Any
// other request is a success. The client's wait runs from the handler's start or
// its last read of the request's body, so a slow upload is not the handler's
// fault. Over HTTP/1.1, net/http notices that a client has left only once that
// body is read.
//
// Streaming, WebSockets and sendfile work as usual. A response without a 5xx
// status is a success as soon as the handler flushes, hijacks, copies with
// ReadFrom or writes over 4 KiB, so a long stream does not keep the breaker
// half-open. A later panic counts as a failure after that success.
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
