package record

import "go.opentelemetry.io/otel/attribute"

// WithAttemptAttributes returns a resilience.Option that adds the result of
// attrs, such as a status code, to each attempt's span. attrs is called after
// the operation returns, and only if the span is recording.
//
// A transport cannot set these on the span in its context, because under
// WithoutSuccessSpans the first attempt gets its span only once it has failed.
//
// The option is for holdfast's own transports. It is declared here to stay out
// of the public API, and package resilience assigns it, since only that package
// can build an Option. The result is an any because resilience imports record.
var WithAttemptAttributes func(attrs func() []attribute.KeyValue) any
