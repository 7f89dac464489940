// Package web has retries, rate limits, load shedding and circuit breakers for
// net/http.
//
// For servers, [RateLimit], [RateLimitBy], [Shed] and [Circuit] are middleware that
// refuse requests with a Retry-After header, which is rounded up to whole seconds
// and is never 0. Routes that share a limiter, a bulkhead or a breaker share its
// state. They work in any order: a breaker counts neither another guard's refusal
// nor its wait.
//
// For clients, [NewTransport] retries requests that are safe to repeat, and honors
// Retry-After. It does not propagate trace headers. For that, use otelhttp as the
// base transport, whose spans then become children of the attempts.
package web
