// Package web brings holdfast to net/http.
//
// For servers, [RateLimit], [RateLimitBy] and [Circuit] are middleware that turn
// requests away with a Retry-After header. For clients, [NewTransport] retries
// requests that are safe to repeat, and honours that header.
package web
