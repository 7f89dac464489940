// Package wire is the interface between delivery and a protocol. Package
// httpwire implements it for HTTP, and package otlpgrpc for gRPC.
package wire

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/transport/otlp/internal/classify"
)

// A Wire carries requests to a backend. It is safe for concurrent use.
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

// Result is one attempt's outcome.
type Result struct {
	Verdict classify.Verdict
	// Err is the cause, without secrets. For an accepted request it is the
	// backend's remark, if it made one.
	Err error
	// Unsent says that the verdict was reached without asking the backend.
	Unsent bool
	// Rejected is the count in a partial success, as the backend gave it.
	Rejected int64
	// Hint is the wait that the backend asked for, or zero.
	Hint time.Duration
	// Attributes are the protocol's, for the attempt's span.
	Attributes []attribute.KeyValue
}

// Failure returns the error of an attempt that was not accepted, or nil.
func (r *Result) Failure() error {
	if r.Verdict == classify.Accepted {
		return nil
	}
	return r.Err
}
