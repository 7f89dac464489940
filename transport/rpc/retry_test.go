package rpc_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/rpc"
)

func checkStatus(t *testing.T, err error, want *status.Status) {
	t.Helper()
	if got, ok := status.FromError(err); !ok || !proto.Equal(got.Proto(), want.Proto()) {
		t.Errorf("got status %v, want %v", got, want)
	}
}

func TestEveryCode(t *testing.T) {
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		t.Run(code.String(), func(t *testing.T) {
			failure := reply{code: code, retryInfo: time.Nanosecond}
			r := overLoopback(t, []reply{failure})
			err := r.call(t.Context())
			checkStatus(t, err, failure.status())
			if code == codes.Unavailable || code == codes.ResourceExhausted || code == codes.Aborted {
				check.Equal(t, "calls", len(r.calledAt()), 4)
				check.ErrorIs(t, err, resilience.ErrExhausted)
			} else {
				check.Equal(t, "calls", len(r.calledAt()), 1)
				check.Equal(t, "text", err.Error(), failure.status().Err().Error())
			}
		})
	}
}

func TestRecoveryAndItsSpans(t *testing.T) {
	r := overLoopback(t, []reply{{code: codes.Unavailable}, {code: codes.Aborted, pushback: []string{"25"}}, {pushback: []string{"9"}}})
	var trailer metadata.MD
	resp, err := r.client.Check(t.Context(), new(healthpb.HealthCheckRequest), grpc.Trailer(&trailer))
	check.NoError(t, err)
	check.Equal(t, "reply", resp.GetStatus().String(), "SERVING")
	check.Equal(t, "the caller's own trailer", trailer.Get("grpc-retry-pushback-ms"), []string{"9"})

	attempts, calls := r.Attempts(), r.Calls()
	check.Equal(t, "name", calls[0].Name(), "grpc.health.v1.Health/Check")
	check.Equal(t, "component", calls.Strings(telemetry.ComponentKey), []string{"grpc"})
	check.Equal(t, "address", calls.Strings(semconv.ServerAddressKey), []string{"127.0.0.1"})
	check.Equal(t, "outcome", calls.Strings(telemetry.OutcomeKey), []string{"recovered"})
	check.Equal(t, "codes", attempts.Strings(semconv.RPCStatusCodeKey), []string{"UNAVAILABLE", "ABORTED", "OK"})
	check.Equal(t, "errors", attempts.Strings(semconv.ErrorTypeKey), []string{"UNAVAILABLE", "ABORTED", ""})
	check.Equal(t, "wait sources", attempts.Strings(telemetry.WaitSourceKey), []string{"curve", "server", ""})
	check.Equal(t, "attempts counted", r.Metric(t, "holdfast.retry.attempts"), 3)
}

func TestServersHints(t *testing.T) {
	const never = 0
	for name, tc := range map[string]struct {
		hint    reply
		opts    []rpc.Option
		retryAt time.Duration
	}{
		"none":                  {retryAt: 10 * ms},
		"pushback":              {hint: reply{pushback: []string{"1500"}}, retryAt: 1500 * ms},
		"pushback of zero":      {hint: reply{pushback: []string{"0"}}, retryAt: 10 * ms},
		"RetryInfo":             {hint: reply{retryInfo: 3 * time.Second}, retryAt: 3 * time.Second},
		"negative RetryInfo":    {hint: reply{retryInfo: -time.Second}, retryAt: 10 * ms},
		"both":                  {hint: reply{pushback: []string{"1500"}, retryInfo: time.Second}, retryAt: 1500 * ms},
		"under a high ceiling":  {hint: reply{retryInfo: time.Hour}, opts: []rpc.Option{rpc.WithHintCeiling(time.Hour)}, retryAt: time.Hour},
		"over the ceiling":      {hint: reply{retryInfo: time.Hour}, retryAt: never},
		"negative pushback":     {hint: reply{pushback: []string{"-1"}, retryInfo: time.Second}, retryAt: never},
		"malformed pushback":    {hint: reply{pushback: []string{"soon"}}, retryAt: never},
		"empty pushback":        {hint: reply{pushback: []string{""}}, retryAt: never},
		"two pushbacks":         {hint: reply{pushback: []string{"1", "2"}}, retryAt: never},
		"overflowing pushback":  {hint: reply{pushback: []string{"9223372036854775807"}}, retryAt: never},
		"pushback of 30 digits": {hint: reply{pushback: []string{strings.Repeat("9", 30)}}, retryAt: never},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				tc.hint.code = codes.ResourceExhausted
				r := inMemory(t, []reply{tc.hint, {}}, tc.opts...)
				err := r.call(t.Context())
				check.Equal(t, "returned at", time.Since(r.start), tc.retryAt)
				if tc.retryAt == never {
					checkStatus(t, err, tc.hint.status())
				} else {
					check.NoError(t, err)
				}
			})
		})
	}
}

func TestAHintDoesNotOutliveItsAttempt(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := inMemory(t, []reply{{code: codes.Unavailable, pushback: []string{"500"}}})
		time.AfterFunc(100*ms, r.server.Stop)
		err := r.call(t.Context())
		check.Equal(t, "code", status.Code(err), codes.Unavailable)
		check.Equal(t, "waits", r.Attempts().Durations(telemetry.WaitKey), []time.Duration{500 * ms, 20 * ms, 40 * ms})
	})
}

func TestTheCallersContext(t *testing.T) {
	unavailable := reply{code: codes.Unavailable}
	for name, tc := range map[string]struct {
		reply           reply
		cancel, timeout time.Duration
		code            codes.Code
		matches         error
		calls           int
		returnedAt      time.Duration
	}{
		"deadline in an attempt": {reply{hang: true}, time.Hour, 25 * ms, codes.DeadlineExceeded, context.DeadlineExceeded, 1, 25 * ms},
		"canceled in an attempt": {reply{hang: true}, 25 * ms, time.Hour, codes.Canceled, context.Canceled, 1, 25 * ms},
		"canceled in a wait":     {unavailable, 15 * ms, time.Hour, codes.Canceled, context.Canceled, 2, 15 * ms},
		"no time for a wait":     {unavailable, time.Hour, 25 * ms, codes.Unavailable, context.DeadlineExceeded, 2, 10 * ms},
		"already past":           {unavailable, time.Hour, 0, codes.DeadlineExceeded, context.DeadlineExceeded, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				r := inMemory(t, []reply{tc.reply})
				ctx, cancel := context.WithTimeout(t.Context(), tc.timeout)
				defer cancel()
				defer time.AfterFunc(tc.cancel, cancel).Stop()
				err := r.call(ctx)
				check.Equal(t, "code", status.Code(err), tc.code)
				if !tc.reply.hang { // there, the server's reset can arrive before the context's own timer fires
					check.ErrorIs(t, err, tc.matches)
				}
				check.Equal(t, "calls", len(r.calledAt()), tc.calls)
				check.Equal(t, "returned at", time.Since(r.start), tc.returnedAt)
				time.Sleep(time.Second) // for a hung handler to finish
			})
		})
	}
}

func TestAnOversizedReplyIsNotAskedForAgain(t *testing.T) {
	r := overLoopback(t, []reply{{}})
	check.Equal(t, "code", status.Code(r.call(t.Context(), grpc.MaxCallRecvMsgSize(1))), codes.ResourceExhausted)
	check.Equal(t, "attempts", len(r.Attempts()), 1)
}

func TestCodesCanBeAdded(t *testing.T) {
	r := overLoopback(t, []reply{{code: codes.Internal}, {}}, rpc.WithCodes(codes.Internal))
	check.NoError(t, r.call(t.Context()))
	check.Equal(t, "calls", len(r.calledAt()), 2)
}

func TestBreaker(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		breaker := resilience.NewBreaker(4, time.Second)
		vetoed, unavailable := reply{code: codes.Aborted, pushback: []string{"-1"}}, reply{code: codes.Unavailable}
		r := inMemory(t, []reply{
			{code: codes.Internal}, {code: codes.NotFound}, {code: codes.Internal}, {code: codes.DeadlineExceeded}, vetoed, unavailable, {},
		}, rpc.WithBreaker(breaker))
		for _, failures := range []int{1, 0, 1, 2, 3} {
			if err := r.call(t.Context()); err == nil || errors.Is(err, resilience.ErrOpen) {
				t.Fatalf("got %v", err)
			}
			check.Equal(t, "failures", breaker.Status().Failures, failures)
		}

		err := r.call(t.Context())
		check.ErrorIs(t, err, resilience.ErrOpen)
		checkStatus(t, err, unavailable.status())

		err = r.call(t.Context())
		check.ErrorIs(t, err, resilience.ErrOpen)
		check.Equal(t, "code while open", status.Code(err), codes.Unavailable)
		check.Equal(t, "calls", len(r.calledAt()), 6)

		time.Sleep(time.Second)
		check.NoError(t, r.call(t.Context()))
		check.Equal(t, "state", breaker.State(), resilience.Closed)
	})
}

func TestWithoutSuccessSpans(t *testing.T) {
	r := inMemory(t, []reply{{}, {code: codes.NotFound}}, rpc.WithoutSuccessSpans(), rpc.WithName("orders"))
	check.NoError(t, r.call(t.Context()))
	check.Equal(t, "code", status.Code(r.call(t.Context())), codes.NotFound)
	check.Equal(t, "names", r.Calls().Strings(telemetry.NameKey), []string{"orders"})
	check.Equal(t, "address, without the query", r.Calls().Strings(semconv.ServerAddressKey), []string{"orders.test"})
	check.Equal(t, "codes", r.Attempts().Strings(semconv.RPCStatusCodeKey), []string{"NOT_FOUND"})
}

func TestACallIsNotRepeatedAfterTheServersHeaders(t *testing.T) {
	for code, committed := range map[codes.Code]reply{
		codes.Unavailable:      {headers: true, code: codes.Unavailable},
		codes.DeadlineExceeded: {headers: true, hang: true},
	} {
		check.InBubble(t, func(t *testing.T) {
			breaker := new(resilience.Breaker)
			r := inMemory(t, []reply{{code: codes.Aborted}, committed, {}}, rpc.WithAttemptTimeout(time.Second), rpc.WithBreaker(breaker))
			var header metadata.MD
			check.Equal(t, "code", status.Code(r.call(t.Context(), grpc.Header(&header))), code)
			check.Equal(t, "calls and failures", []int{len(r.calledAt()), breaker.Status().Failures}, []int{2, 2})
			check.Equal(t, "the caller has the headers", header != nil, true)
			time.Sleep(time.Second) // for a hung handler to finish
		})
	}
}

func TestRetriesSayHowManyAttemptsCameBefore(t *testing.T) {
	r := overLoopback(t, []reply{{code: codes.Unavailable}})
	_ = r.call(t.Context())
	_ = r.call(metadata.AppendToOutgoingContext(t.Context(), "grpc-previous-rpc-attempts", "7")) // as a proxy forwards it
	r.mu.Lock()
	defer r.mu.Unlock()
	check.Equal(t, "metadata", r.previous, [][]string{nil, {"1"}, {"2"}, {"3"}, {"7"}, {"1"}, {"2"}, {"3"}})
}

func TestACallThatFoundNoConnectionIsAlwaysRetried(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := inMemory(t, []reply{{code: codes.Unavailable}}, rpc.WithCodes())
		_ = r.call(t.Context())
		check.Equal(t, "attempts at a server's status", len(r.Attempts()), 1)
		r.server.Stop()
		time.Sleep(ms)
		check.ErrorIs(t, r.call(t.Context()), resilience.ErrExhausted)
	})
}

func TestThrottlingCountsOnlyByTheUsersRule(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		for want, opts := range map[int][]resilience.Option{1: nil, 5: {resilience.WithFailureIf(func(error) bool { return true })}} {
			breaker := resilience.NewBreaker(9, time.Hour, opts...)
			r := inMemory(t, []reply{{code: codes.Internal}, {code: codes.ResourceExhausted}, {code: codes.Unavailable, pushback: []string{"5"}}}, rpc.WithBreaker(breaker))
			_, _ = r.call(t.Context()), r.call(t.Context())
			check.Equal(t, "failures", breaker.Status().Failures, want)
		}
	})
}
