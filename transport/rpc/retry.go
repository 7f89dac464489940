package rpc

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/internal/grpcstatus"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/timeout"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	pushbackKey         = "grpc-retry-pushback-ms"
	previousAttemptsKey = "grpc-previous-rpc-attempts"
)

// UnaryRetry returns an interceptor that retries calls which fail with
// Unavailable, ResourceExhausted or Aborted. Any other error, the caller's
// deadline included, is returned from the first attempt. The server may have acted on a
// failed call, so use it for methods that are safe to repeat.
//
// As in gRPC's own retries, a call is not repeated once the server has sent its
// headers, and each retry has the metadata grpc-previous-rpc-attempts. A call that
// found no connection was never sent, and is retried whatever [WithCodes] says.
//
// The wait is the longest of the policy's delay, the server's
// grpc-retry-pushback-ms trailer and its RetryInfo. A negative or malformed
// pushback stops the retries.
//
// The final error has the status of the last attempt, details and all, or
// Canceled or DeadlineExceeded if the context ended first. With [errors.Is] it
// also matches the reason for stopping, as [resilience.AttemptIf] describes.
//
// Note also:
//
//   - A request that gRPC will not send, because it cannot be marshaled, has bad
//     metadata or is over the client's send limit, is not retried.
//   - A retry policy in the service config multiplies the attempts, so use only
//     one of the two.
//   - Call options apply to each attempt, so a grpc.OnFinish callback runs for
//     each.
//   - While a connection is down, attempts fail at once until gRPC's own reconnect
//     delay is over. grpc.WithConnectParams sets that delay.
//   - Trace headers are not propagated. With otelgrpc as the stats handler they
//     are, and its spans become children of the attempts.
func UnaryRetry(policy resilience.Retry, opts ...Option) grpc.UnaryClientInterceptor {
	s := &settings{codes: []codes.Code{codes.Unavailable, codes.ResourceExhausted, codes.Aborted}}
	for _, opt := range opts {
		opt(s)
	}
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, callOpts ...grpc.CallOption) error {
		c := &call{settings: s}
		callOpts = append(slices.Clip(callOpts), grpc.Header(&c.header), grpc.Trailer(&c.trailer), grpc.Peer(&c.peer))
		attempt := func(ctx context.Context) (struct{}, error) {
			return struct{}{}, c.endAttempt(s.timeout.Run(c.beginAttempt(ctx), func(ctx context.Context) error {
				c.err = invoke(ctx, method, req, reply, cc, callOpts...)
				return c.err
			}))
		}
		name, attrs := describe(method, cc)
		opts := append(make([]resilience.Option, 0, 12), // room for the user's options saves an allocation
			resilience.WithName(name),
			resilience.WithAttributes(attrs...),
			option.WithProtocol(c),
		)
		_, err := resilience.AttemptIf(ctx, policy, attempt, c.retryable, append(opts, s.call...)...)
		return c.finalError(ctx, err)
	}
}

// describe returns the name and the attributes of a call's spans.
func describe(method string, cc *grpc.ClientConn) (string, []attribute.KeyValue) {
	method = strings.TrimPrefix(method, "/")
	attrs := []attribute.KeyValue{
		telemetry.ComponentKey.String(string(telemetry.ComponentGRPC)),
		semconv.RPCSystemNameGRPC,
		semconv.RPCMethodKey.String(method),
	}
	if cc != nil {
		attrs = append(attrs, record.GRPCServer(cc.CanonicalTarget())...)
	}
	return method, attrs
}

// call holds the result of the latest attempt of one call.
type call struct {
	*settings
	attempts int
	header   metadata.MD // nil unless the server sent headers
	trailer  metadata.MD
	peer     peer.Peer
	err      error          // as gRPC returned it
	status   *status.Status // of err
	failure  error          // err, as AttemptIf was given it
	hint     time.Duration  // the wait that the server asked for
	timedOut bool           // the attempt passed its own timeout
	noRetry  bool           // the server asked for no retry, or had sent its headers
}

// beginAttempt returns the context for the next attempt.
func (c *call) beginAttempt(ctx context.Context) context.Context {
	c.header, c.trailer, c.peer = nil, nil, peer.Peer{} // gRPC leaves them alone if the attempt gets no stream
	if c.attempts++; c.attempts == 1 {
		return ctx
	}
	md, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		md = metadata.MD{}
	}
	md.Set(previousAttemptsKey, strconv.Itoa(c.attempts-1))
	return metadata.NewOutgoingContext(ctx, md)
}

// endAttempt takes the attempt's error, as the timeout left it, and returns it
// with the server's hint.
func (c *call) endAttempt(err error) error {
	c.status, c.failure = status.Convert(c.err), nil
	if err == nil {
		return nil
	}
	pushback, ok := parsePushback(c.trailer)
	retryInfo, _ := grpcstatus.RetryDelay(c.status)
	c.hint = max(pushback, retryInfo)
	c.noRetry = !ok || c.header != nil
	_, c.timedOut = errors.AsType[*timeout.Error](err)
	c.failure = resilience.RetryAfter(record.Typed(grpcstatus.Name(c.status), err), c.hint)
	return c.failure
}

// parsePushback returns the wait that a trailer asks for, or false if it
// forbids a retry.
func parsePushback(trailer metadata.MD) (time.Duration, bool) {
	values := trailer.Get(pushbackKey)
	if len(values) == 0 {
		return 0, true
	}
	ms, err := strconv.ParseInt(values[0], 10, 64)
	if err != nil || ms < 0 || len(values) > 1 {
		return 0, false
	}
	return min(time.Duration(ms), math.MaxInt64/time.Millisecond) * time.Millisecond, true
}

// AttemptAttributes implements [option.Protocol].
func (c *call) AttemptAttributes() []attribute.KeyValue {
	return []attribute.KeyValue{grpcstatus.Attribute(c.status)}
}

// finalError turns the error of AttemptIf into that of the call.
func (c *call) finalError(ctx context.Context, err error) error {
	ctxErr := ctx.Err()
	switch {
	case err == nil:
		return nil
	case errors.Is(c.failure, err): // nothing was added, so nothing need be wrapped
		return c.err
	case ctxErr != nil && errors.Is(err, ctxErr) && (c.err == nil || c.retryable(c.err)):
		return &statusError{err, status.FromContextError(ctxErr)}
	case c.err == nil: // the breaker allowed no attempt
		return &statusError{err, status.New(codes.Unavailable, err.Error())}
	default:
		return &statusError{err, c.status}
	}
}

// statusError has a status of its own. Package status would find a wrapped one
// too, but replace the server's message with the whole chain's.
type statusError struct {
	error
	status *status.Status
}

func (e *statusError) Unwrap() error              { return e.error }
func (e *statusError) GRPCStatus() *status.Status { return e.status }
