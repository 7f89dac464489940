package web

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/retryafter"
	"github.com/holdfast/holdfast/internal/timeout"
	"github.com/holdfast/holdfast/resilience"
)

// maxDrainBytes is how much of a discarded body is worth reading to keep its
// connection.
const maxDrainBytes = 64 << 10

// exchange is the state of one RoundTrip.
type exchange struct {
	transport *Transport
	req       *http.Request
	kept      *keptBody // nil if the request has no body, or has GetBody
	sent      int

	// The rest is of the latest attempt.
	permit     breaker.Permit
	upload     *upload        // nil unless the request's body is watched
	connection *connection    // nil if the request can be repeated anyway
	resp       *http.Response // until it is discarded
	baseErr    error
}

// send makes one attempt.
func (x *exchange) send(caller context.Context) error {
	t, ctx := x.transport, caller
	x.sent++
	body, err := x.nextBody()
	if err != nil {
		return fmt.Errorf("%w: %w", errRewind, err)
	}
	if !idempotent(x.req) || !x.rewindable() {
		x.connection = new(connection)
		ctx = x.connection.watch(ctx)
	}
	var timer *timeout.Timer
	if t.timeout > 0 {
		ctx, timer = t.timeout.Start(ctx)
	}
	req := x.req.WithContext(ctx)
	if req.Body = body; hasBody(req) && (timer != nil || t.breaker != nil || t.hosts != nil) {
		x.upload = &upload{permit: x.permit, timer: timer}
		x.upload.watch(req)
	}
	resp, err := roundTripWithin(caller, timer, t.baseOrDefault(), req) //nolint:bodyclose // discard or the caller closes it
	if x.baseErr = err; err != nil {
		return err
	}
	if resp == nil {
		return fmt.Errorf("%T returned neither a response nor an error", x.transport.baseOrDefault())
	}
	x.resp = resp
	if resp.StatusCode < http.StatusInternalServerError && !x.transport.retries(resp.StatusCode) {
		return nil
	}
	return resilience.RetryAfter(record.HTTPStatus(resp.StatusCode), retryafter.Parse(resp.Header, time.Now()))
}

func (x *exchange) nextBody() (io.ReadCloser, error) {
	switch {
	case x.kept != nil:
		return x.kept.lend()
	case x.sent > 1 && hasBody(x.req):
		return x.req.GetBody()
	default:
		return x.req.Body, nil
	}
}

func (x *exchange) rewindable() bool { return x.kept == nil || x.kept.file != nil }

func (x *exchange) retryable(err error) bool {
	t := x.transport
	switch {
	case !t.transient(err):
		return false
	case x.resp == nil && x.connection != nil && x.connection.neverMade(err) && (x.rewindable() || x.kept.unread()):
		return true
	default:
		return x.rewindable() && (idempotent(x.req) || t.replayIf != nil && t.replayIf(x.req))
	}
}

// BreakerResult implements [option.Protocol].
func (x *exchange) BreakerResult(err error) (result circuit.Result, final bool) {
	switch {
	case x.resp != nil && (throttled(x.resp) || unsupported(x.resp.StatusCode)):
		return circuit.Unknown, false
	case !isServerFailure(err), x.resp == nil && x.upload != nil && x.upload.caused(err):
		return circuit.Unknown, true
	default:
		return circuit.Failure, false
	}
}

// UsePermit implements [option.PermitKeeper].
func (x *exchange) UsePermit(permit breaker.Permit) { x.permit = permit }

// KeepPermit implements [option.PermitKeeper].
func (x *exchange) KeepPermit(permit breaker.Permit) { reportAfterBody(x.req, x.resp, permit) }

// AttemptAttributes implements [option.Protocol].
func (x *exchange) AttemptAttributes() []attribute.KeyValue {
	var attrs []attribute.KeyValue
	if x.resp != nil {
		attrs = append(attrs, semconv.HTTPResponseStatusCodeKey.Int(x.resp.StatusCode))
	}
	if x.sent > 1 {
		attrs = append(attrs, semconv.HTTPRequestResendCountKey.Int(x.sent-1))
	}
	return attrs
}

// discard closes the latest response, after reading it so that its connection
// can be used again. The reading may take as long as the wait, and no longer.
func (x *exchange) discard(_ int, _ error, wait time.Duration) {
	resp := x.resp
	x.resp = nil
	if resp == nil || resp.Body == nil {
		return
	}
	closed := make(chan struct{})
	closeBody := func() {
		defer close(closed)
		resp.Body.Close()
	}
	tooSlow := time.AfterFunc(wait, closeBody)
	_, _ = io.CopyN(io.Discard, resp.Body, maxDrainBytes) // a failure costs only the connection
	if tooSlow.Stop() {
		closeBody()
	}
	<-closed
}
