// Package otlp exports traces, metrics and logs over OTLP/HTTP, and keeps them
// through a collector's outage. It takes the options and the
// OTEL_EXPORTER_OTLP_* variables of the official exporters.
//
// While the collector is healthy, an export call waits for its answer. After a
// retryable failure, when its context ends, or after a second without an
// answer, the batch stays in a bounded queue and the call returns nil. The
// queue is retried in the background, at the backend's pace, and honors its
// Retry-After. With [WithSpool] it survives a crash, and with [WithFallback] it
// can go elsewhere.
//
// Answers that may not be the data's fault, such as 500, 404 and 401, are retried
// too, unless [WithStrictRetries] is set.
//
// Delivery is at least once. Every item is counted in [Stats], and outages and
// losses are reported through [go.opentelemetry.io/otel.Handle].
//
// Prefer [NewSpanProcessor] and [NewLogProcessor] to the SDK's, whose drops
// nothing counts. For gRPC, see package otlpgrpc; this package links none of it.
package otlp
