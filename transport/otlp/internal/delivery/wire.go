package delivery

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
)

// A Wire carries requests to the collector and judges the answers. It is safe
// for concurrent use.
type Wire interface {
	// Send makes one attempt. It must return when ctx ends.
	Send(ctx context.Context, r Request) Result
	// Close releases the wire's connections.
	Close() error
}

// Request is one attempt's input.
type Request struct {
	// Data is an OTLP protobuf request. The wire must not change it, nor
	// use it once Send has returned.
	Data []byte
	// Resends is how often it was tried before.
	Resends int
	// Redial says that the last attempt failed and no other is in flight, so
	// the wire should give up its connections.
	Redial bool
}

// Verdict is what to do about an answer.
type Verdict uint8

const (
	// Delivered means accepted, perhaps but for Result.Rejected items.
	Delivered Verdict = iota
	// Retry means that the same request may succeed later.
	Retry
	// Refused means that this request will never succeed.
	Refused
	// Denied is Refused for a reason that will meet the next request too,
	// such as a bad token or a wrong path.
	Denied
	// TooLarge means that a smaller request may succeed.
	TooLarge
)

// Result is one attempt's outcome.
type Result struct {
	Verdict Verdict
	// Err is the cause, without secrets. With Delivered it is the collector's
	// remark, if it made one.
	Err error
	// Unsent says that the wire gave the verdict without asking the collector.
	Unsent bool
	// Rejected is the count in a partial success, as the collector gave it.
	Rejected int64
	// Hint is the wait that the collector asked for, or zero.
	Hint time.Duration
	// Attributes are the protocol's, for the attempt's span.
	Attributes []attribute.KeyValue
}

// failure returns the error of an attempt that was not accepted.
func (r *Result) failure() error {
	if r.Verdict == Delivered {
		return nil
	}
	return r.Err
}
