package web

import (
	"context"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/internal/bucket"
	"github.com/holdfast/holdfast/internal/guard"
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
// At most 32,768 buckets are kept, in under 5 MB, by a hash of the key. The first 24,576
// keep their place until they are full again, so a flood of new keys cannot reset them.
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
//   - sends a 5xx status other than 501 and 505, so answer bad input with 4xx;
//   - panics, in which case the panic carries on;
//   - has no result by the deadline of the request's context;
//   - passes the breaker's [resilience.WithSlowCalls]. Only that catches a handler
//     that never returns. Time spent on the client, or waiting in [Shed], is left out.
//
// What a client does counts neither way. That covers 501 and 505, any result after
// the client has left, a failure during an upload or after a broken one, and a
// deadline that was mostly spent waiting for the client. Nor does another guard's
// refusal count. Any other request is a success. While a probe waits for its client,
// the next request is a probe too.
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
		circuit := guard.NewCircuit(breaker)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, call := circuit.Admit(r.Context())
			if call == nil {
				refuse(ctx, w, telemetry.ComponentBreaker, http.StatusServiceUnavailable, breaker.RetryAfter())
				return
			}
			observer, given := &responseObserver{ctx: ctx, circuit: circuit, call: call}, r.WithContext(ctx)
			observer.body.install(given, call)
			defer observer.body.copyBack(r, given)
			returned := false
			defer func() { observer.finish(returned) }()
			next.ServeHTTP(observer.wrap(w), given)
			returned = true
		})
	}
}

func refuse(ctx context.Context, w http.ResponseWriter, by telemetry.Component, status int, wait time.Duration) {
	guard.Refuse(ctx, by)
	retryafter.Set(w.Header(), wait)
	http.Error(w, http.StatusText(status), status)
}
