package rpc_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/rpc"
)

func TestBudget(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		down := reply{code: codes.Unavailable, retryInfo: time.Second}
		r := inMemory(t, []reply{down}, rpc.WithBudget(resilience.NewBudget(0.1, 2)))
		err := r.call(t.Context())
		check.ErrorIs(t, err, resilience.ErrOverBudget)
		checkStatus(t, err, down.status())
		check.Equal(t, "returned at", time.Since(r.start), 2*time.Second)
		check.Equal(t, "outcome", r.Calls().Strings(telemetry.OutcomeKey), []string{"over_budget"})
		for range 100 {
			_ = r.call(t.Context())
		}
		check.Equal(t, "requests", len(r.calledAt()), 3+110)
	})
}

func TestAttemptTimeout(t *testing.T) {
	hang := reply{hang: true}
	for name, tc := range map[string]struct {
		replies         []reply
		timeout         time.Duration
		code            codes.Code
		calls, failures int
		returnedAt      time.Duration
	}{
		"recovers":                  {[]reply{hang, hang, {}}, time.Hour, codes.OK, 3, 0, 2030 * ms},
		"runs out":                  {[]reply{hang}, time.Hour, codes.DeadlineExceeded, 4, 4, 4070 * ms},
		"the caller's own deadline": {[]reply{hang}, 1500 * ms, codes.DeadlineExceeded, 2, 2, 1500 * ms},
		"the server's own deadline": {[]reply{{code: codes.DeadlineExceeded}}, time.Hour, codes.DeadlineExceeded, 1, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				breaker := new(resilience.Breaker)
				r := inMemory(t, tc.replies, rpc.WithAttemptTimeout(time.Second), rpc.WithBreaker(breaker))
				ctx, cancel := context.WithTimeout(t.Context(), tc.timeout)
				defer cancel()
				err := r.call(ctx)
				check.Equal(t, "code", status.Code(err), tc.code)
				check.Equal(t, "exhausted", errors.Is(err, resilience.ErrExhausted), tc.calls == 4)
				check.Equal(t, "calls and failures", []int{len(r.calledAt()), breaker.Status().Failures}, []int{tc.calls, tc.failures})
				check.Equal(t, "returned at", time.Since(r.start), tc.returnedAt)
				time.Sleep(time.Second) // for a hung handler to finish
			})
		})
	}
}

func TestARequestThatIsNeverSentCountsNeitherWay(t *testing.T) {
	for name, tc := range map[string]struct {
		service  string
		metadata []string
		opts     []grpc.CallOption
	}{
		"not UTF-8":          {service: "\xff"},
		"too large":          {service: strings.Repeat("x", 100), opts: []grpc.CallOption{grpc.MaxCallSendMsgSize(10)}},
		"a bad header key":   {metadata: []string{"a key", "v"}},
		"a bad header value": {metadata: []string{"key", "\n"}},
		"an empty key":       {metadata: []string{"", "v"}},
		"no such compressor": {opts: []grpc.CallOption{grpc.UseCompressor("none such")}},
		"no such codec":      {opts: []grpc.CallOption{grpc.CallContentSubtype("none")}},
	} {
		t.Run(name, func(t *testing.T) {
			breaker := new(resilience.Breaker)
			r := overLoopback(t, []reply{{code: codes.Internal}}, rpc.WithBreaker(breaker))
			_ = r.call(t.Context())
			_, err := r.client.Check(metadata.AppendToOutgoingContext(t.Context(), tc.metadata...), &healthpb.HealthCheckRequest{Service: tc.service}, tc.opts...)
			if err == nil || breaker.Status().Failures != 1 || len(r.Attempts()) != 2 || len(r.calledAt()) != 1 {
				t.Errorf("got error %v, %d failures and %d attempts", err, breaker.Status().Failures, len(r.Attempts()))
			}
		})
	}
}

func TestAServerThatUsesTheClientsWordsStillCounts(t *testing.T) {
	breaker := new(resilience.Breaker)
	r := overLoopback(t, []reply{{code: codes.Internal, message: "grpc: error while marshaling: bad reply"}}, rpc.WithBreaker(breaker))
	_ = r.call(t.Context())
	check.Equal(t, "failures", breaker.Status().Failures, 1)
}

func TestABreakersOwnClassifierSeesEveryCode(t *testing.T) {
	breaker := resilience.NewBreaker(5, time.Hour, resilience.WithFailureIf(func(err error) bool { return status.Code(err) == codes.Unknown }))
	r := overLoopback(t, []reply{{code: codes.Unknown}, {code: codes.Internal}}, rpc.WithBreaker(breaker))
	for _, failures := range []int{1, 0} {
		_ = r.call(t.Context())
		check.Equal(t, "failures", breaker.Status().Failures, failures)
	}
}
