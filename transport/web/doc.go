// Package web has retries, rate limits and circuit breakers for net/http.
//
// For servers, [RateLimit], [RateLimitBy] and [Circuit] are middleware that refuse
// requests with a Retry-After header, which is rounded up to whole seconds and is
// never 0. Routes that share a limiter or a breaker share its state. Put RateLimit
// outside Circuit, or its 429s count as successes.
//
// For clients, [NewTransport] retries requests that are safe to repeat, and honors
// Retry-After. It does not propagate trace headers. For that, use otelhttp as the
// base transport, whose spans then become children of the attempts.
package web
