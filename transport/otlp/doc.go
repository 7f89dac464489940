// Package otlp exports traces, metrics and logs over OTLP/HTTP, and keeps them
// through a backend's outage. It takes the options and the
// OTEL_EXPORTER_OTLP_* variables of the official exporters.
//
// While the backend is healthy, an export call waits for its response. After a
// retryable failure, when its context ends, or after a second without a
// response, the batch stays in a bounded queue and the call returns nil. The
// exporter retries in the background, no faster than the backend can take, and
// honors Retry-After. With [WithSpool] the queue survives a crash, and with
// [WithFallback] its data can go to another backend.
//
// Responses that may not be the data's fault, such as 500, 404 and 401, are retried
// too, unless [WithStrictRetries] is set.
//
// Delivery is at least once. Every item is counted in [Stats], and outages and
// losses are reported through [go.opentelemetry.io/otel.Handle].
//
// Prefer [NewSpanProcessor] and [NewLogProcessor] to the SDK's batch processors,
// which drop items without counting them. For gRPC, see package otlpgrpc; this
// package does not link gRPC.
//
// The module's docs/reference/options.md lists every option, and the HOLDFAST_*
// variables that set the queue, the spool and a fallback without a change of code.
package otlp
