// Package wire is the interface between delivery and a protocol. Package
// httpwire implements it for HTTP, and package grpcwire for gRPC.
package wire

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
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
	// MaxBytes, if it is not zero, bounds the request as it is encoded for the
	// wire, before compression.
	MaxBytes int
	// Resends is how often it was tried before.
	Resends int
	// Redial says that the last attempt failed and no other is in flight, so
	// the wire should give up its connections.
	Redial bool
}

// Result is one attempt's outcome.
type Result struct {
	Meaning
	// Err is the cause, without secrets. For an accepted request it is the
	// backend's remark, if it made one.
	Err error
	// Unsent says that the verdict was reached without asking the backend.
	Unsent bool
	// NoAnswer says that the backend was asked, or at least dialed, in vain, and
	// TimedOut that the attempt's time ran out.
	NoAnswer, TimedOut bool
	// Rejected is the count in a partial success, as the backend gave it.
	Rejected int64
	// WebPage says that a status of success came with HTML, which no OTLP receiver sends.
	WebPage bool
	// Hint is the wait that the backend asked for, or zero.
	Hint time.Duration
	// Attributes are the protocol's, for the attempt's span.
	Attributes []attribute.KeyValue
}

// Failure returns the error of an attempt that was not accepted, or nil.
func (r *Result) Failure() error {
	if r.Verdict == Accepted {
		return nil
	}
	return r.Err
}

// Reached reports whether the backend may have looked at the request.
func (r *Result) Reached() bool { return !r.Unsent && (!r.NoAnswer || r.MaybeStored) }

// Unsent returns the result of a request that failed before it left, and may not next time.
func Unsent(err error) Result {
	return Result{Meaning: Meaning{Verdict: NotNow}, Err: err, Unsent: true}
}

// Unsendable returns the result of a request that can never leave as it is.
func Unsendable(err error) Result {
	return Result{Meaning: Meaning{Verdict: BadData, Final: true, TooLarge: errors.Is(err, ledger.ErrTooLarge)}, Err: err, Unsent: true}
}

// NoAnswer returns the result of a request that got no answer. Whatever kept that
// away, from DNS to a certificate, says nothing of the data, and may be fixed.
func NoAnswer(err error, sent bool) Result {
	return Result{Meaning: Meaning{Verdict: NotNow, MaybeStored: sent}, Err: err, NoAnswer: true}
}
