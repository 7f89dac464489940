package rpc

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/grpcstatus"
	"github.com/holdfast/holdfast/internal/guard"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// UnaryRateLimit returns a server interceptor that spends one of the limiter's
// tokens on each call, and refuses with ResourceExhausted when there is none. A nil
// limiter refuses nothing.
func UnaryRateLimit(limiter *resilience.Limiter) grpc.UnaryServerInterceptor {
	if limiter == nil {
		return unguarded
	}
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if !limiter.Allow() {
			return nil, refuse(ctx, telemetry.ComponentLimiter, status.New(codes.ResourceExhausted, "rate limit exceeded"), limiter.RetryAfter())
		}
		return handler(ctx, req)
	}
}

// UnaryShed returns a server interceptor that runs each call in one of the
// bulkhead's places. A call that gets none, after the short wait that
// [resilience.NewBulkhead] describes, is refused with Unavailable. One whose client
// has gone is not started. A nil bulkhead refuses nothing.
func UnaryShed(bulkhead *resilience.Bulkhead) grpc.UnaryServerInterceptor {
	if bulkhead == nil {
		return unguarded
	}
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if ctx.Err() != nil || !bulkhead.TryAcquire() {
			if err := guard.Acquire(ctx, bulkhead); err != nil {
				s := status.New(codes.Unavailable, "server is overloaded")
				if ctx.Err() != nil {
					s = status.FromContextError(ctx.Err())
				}
				return nil, refuse(ctx, telemetry.ComponentBulkhead, s, guard.DefaultHint)
			}
		}
		defer bulkhead.Release()
		return handler(ctx, req)
	}
}

// UnaryCircuit returns a server interceptor that guards the handlers with a breaker,
// and refuses with Unavailable while it is open or its probe is running. A nil
// breaker refuses nothing.
//
// A call is a failure if the handler panics, passes the breaker's
// [resilience.WithSlowCalls], or returns Unknown, Internal, Unavailable, DataLoss
// or DeadlineExceeded. A plain error is Unknown, so answer bad input with a status
// such as InvalidArgument. A panic carries on.
//
// What a client does counts neither way. That covers Canceled, Unimplemented, any
// result after the call's context has ended, and DeadlineExceeded once half of the
// client's own time has passed. Any other call is a success.
func UnaryCircuit(breaker *resilience.Breaker) grpc.UnaryServerInterceptor {
	if breaker == nil {
		return unguarded
	}
	gate := guard.NewCircuit(breaker)
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		began := time.Now()
		ctx, call := gate.Admit(ctx)
		if call == nil {
			s := status.New(codes.Unavailable, resilience.ErrOpen.Error())
			return nil, refuse(ctx, telemetry.ComponentBreaker, s, cmp.Or(breaker.RetryAfter(), guard.DefaultHint))
		}
		result := guard.ErrPanicked
		defer func() {
			if ctx.Err() != nil {
				result = circuit.ErrInconclusive
			}
			call.Report(result)
		}()
		reply, err := handler(ctx, req)
		result = handlerResult(ctx, err, began)
		return reply, err
	}
}

// handlerResult returns what a breaker is told of a handler that returned err.
func handlerResult(ctx context.Context, err error, began time.Time) error {
	s, ok := status.FromError(err)
	if !ok {
		s = status.FromContextError(err) // as the server does
	}
	// A handler passes the client's deadline on, often less a margin, so it can fail
	// of that deadline before its own context has ended.
	deadline, hasDeadline := ctx.Deadline()
	switch code := s.Code(); {
	case code == codes.Canceled, code == codes.Unimplemented,
		hasDeadline && time.Until(deadline) <= 0,
		hasDeadline && code == codes.DeadlineExceeded && time.Until(deadline) < time.Since(began):
		return circuit.ErrInconclusive
	case code == codes.Unknown, code == codes.Internal, code == codes.Unavailable, code == codes.DataLoss, code == codes.DeadlineExceeded:
		return record.Typed(grpcstatus.Name(s), err)
	default:
		return nil
	}
}

func unguarded(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	return handler(ctx, req)
}

// refuse returns s as an error that asks the client to wait. It sends no headers,
// after which a client may not retry.
func refuse(ctx context.Context, by telemetry.Component, s *status.Status, wait time.Duration) error {
	guard.Refuse(ctx, by)
	ms := (max(wait, 1)-1)/time.Millisecond + 1
	if ms > math.MaxInt32 { // more than some clients can parse, as from a limiter that never refills
		ms = -1
	} else if detailed, err := s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(ms * time.Millisecond)}); err == nil {
		s = detailed
	}
	// This fails only if the call has ended, or has no stream.
	_ = grpc.SetTrailer(ctx, metadata.Pairs(pushbackKey, strconv.FormatInt(int64(ms), 10)))
	return s.Err()
}
