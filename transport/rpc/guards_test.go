package rpc_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/memnet"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/rpc"
)

type handler func(context.Context) error

type service struct {
	healthpb.UnimplementedHealthServer
	handle handler
}

func (s service) Check(ctx context.Context, _ *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	return new(healthpb.HealthCheckResponse), s.handle(ctx)
}

type caller func(context.Context, ...grpc.CallOption) error

// guarded starts a real server in memory, and returns a way to call it.
func guarded(t *testing.T, handle handler, guards []grpc.UnaryServerInterceptor, opts ...grpc.DialOption) caller {
	ln, server := memnet.Listen(), grpc.NewServer(grpc.ChainUnaryInterceptor(guards...))
	healthpb.RegisterHealthServer(server, service{handle: handle})
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(server.Stop)
	cc, err := grpc.NewClient("passthrough:///orders.test", append(opts, grpc.WithContextDialer(ln.Dial), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	check.NoError(t, err)
	t.Cleanup(func() { cc.Close() })
	return func(ctx context.Context, opts ...grpc.CallOption) error {
		_, err := healthpb.NewHealthClient(cc).Check(ctx, new(healthpb.HealthCheckRequest), opts...)
		return err
	}
}

func chain(guards ...grpc.UnaryServerInterceptor) []grpc.UnaryServerInterceptor { return guards }

func succeed(context.Context) error { return nil }

func failedOnce(failures int, opts ...resilience.Option) *resilience.Breaker {
	breaker := resilience.NewBreaker(failures, 7*time.Second, opts...)
	_ = breaker.Do(context.Background(), func(context.Context) error { return io.EOF })
	return breaker
}

// refusing holds guards that refuse now, and have room once their pushback is over.
var refusing = map[string]struct {
	guard    func() grpc.UnaryServerInterceptor
	code     codes.Code
	pushback time.Duration
}{
	"limiter": {func() grpc.UnaryServerInterceptor {
		limiter := resilience.NewLimiter(3, 1)
		limiter.Allow()
		return rpc.UnaryRateLimit(limiter)
	}, codes.ResourceExhausted, 334 * ms},
	"breaker": {func() grpc.UnaryServerInterceptor { return rpc.UnaryCircuit(failedOnce(1)) }, codes.Unavailable, 7 * time.Second},
	"bulkhead": {func() grpc.UnaryServerInterceptor {
		bulkhead := resilience.NewBulkhead(1, resilience.WithMaxWait(0))
		bulkhead.TryAcquire()
		time.AfterFunc(500*ms, bulkhead.Release)
		return rpc.UnaryShed(bulkhead)
	}, codes.Unavailable, time.Second},
}

func TestRefusals(t *testing.T) {
	for name, tc := range refusing {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				rec, outer := spantest.New(), failedOnce(5)
				traced := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
					ctx, span := rec.TracerProvider.Tracer("test").Start(ctx, "request")
					defer span.End()
					return next(ctx, req)
				}
				var trailer metadata.MD
				s := status.Convert(guarded(t, succeed, chain(traced, rpc.UnaryCircuit(outer), tc.guard()))(t.Context(), grpc.Trailer(&trailer)))
				check.Equal(t, "code", s.Code(), tc.code)
				check.Equal(t, "pushback", trailer.Get("grpc-retry-pushback-ms"), []string{fmt.Sprint(tc.pushback.Milliseconds())})
				check.Equal(t, "RetryInfo", s.Details()[0].(*errdetails.RetryInfo).GetRetryDelay().AsDuration(), tc.pushback)
				check.Equal(t, "refused by", rec.With(telemetry.RefusedByKey).Strings(telemetry.RefusedByKey), []string{name})
				check.Equal(t, "an outer breaker's failures", outer.Status().Failures, 1)
			})
		})
	}
}

func TestClientsObeyThePushback(t *testing.T) {
	for client, opt := range map[string]grpc.DialOption{
		"holdfast": grpc.WithUnaryInterceptor(rpc.UnaryRetry(resilience.Tries(2).Base(ms))),
		"gRPC": grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2,
			"initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"]}}]}`),
	} {
		for name, tc := range refusing {
			t.Run(client+" "+name, func(t *testing.T) {
				check.InBubble(t, func(t *testing.T) {
					began := time.Now()
					check.NoError(t, guarded(t, succeed, chain(tc.guard()), opt)(t.Context()))
					check.Equal(t, "took", time.Since(began), tc.pushback)
				})
			})
		}
	}
}

func TestALimiterThatNeverRefillsForbidsRetries(t *testing.T) {
	var trailer metadata.MD
	err := guarded(t, succeed, chain(rpc.UnaryRateLimit(new(resilience.Limiter))))(t.Context(), grpc.Trailer(&trailer))
	check.Equal(t, "code and pushback", []any{status.Code(err), trailer.Get("grpc-retry-pushback-ms")}, []any{codes.ResourceExhausted, []string{"-1"}})
}

func TestNilGuardsRefuseNothing(t *testing.T) {
	check.NoError(t, guarded(t, succeed, chain(rpc.UnaryRateLimit(nil), rpc.UnaryShed(nil), rpc.UnaryCircuit(nil)))(t.Context()))
}

func TestHowACallCountsOnTheServer(t *testing.T) {
	const success, neither, failure = 0, 1, 2
	after := func(d time.Duration, code codes.Code) handler {
		return func(context.Context) error {
			time.Sleep(d)
			return status.Error(code, "words")
		}
	}
	recovers := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (_ any, err error) {
		defer func() {
			if recover() != nil {
				err = io.EOF
			}
		}()
		return next(ctx, req)
	}
	for name, tc := range map[string]struct {
		handle handler
		want   int
	}{
		"OK":                             {succeed, success},
		"NotFound":                       {after(0, codes.NotFound), success},
		"Internal":                       {after(0, codes.Internal), failure},
		"Unavailable":                    {after(0, codes.Unavailable), failure},
		"a plain error":                  {func(context.Context) error { return io.EOF }, failure},
		"a panic":                        {func(context.Context) error { panic("boom") }, failure},
		"a deadline of the server's own": {after(100*ms, codes.DeadlineExceeded), failure},
		"a hang":                         {after(time.Minute, codes.OK), failure},
		"Unimplemented":                  {after(0, codes.Unimplemented), neither},
		"the client's deadline":          {func(ctx context.Context) error { <-ctx.Done(); return io.EOF }, neither},
		"that deadline less a margin":    {after(1900*ms, codes.DeadlineExceeded), neither},
		"an answer too late":             {after(3*time.Second, codes.OK), neither},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				breaker := failedOnce(5, resilience.WithSlowCalls(5*time.Second))
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				_ = guarded(t, tc.handle, chain(recovers, rpc.UnaryCircuit(breaker)))(ctx)
				time.Sleep(time.Hour)
				check.Equal(t, "failures", breaker.Status().Failures, tc.want)
			})
		})
	}
}

func TestAnOverloadedServerServesItsCapacityInAnyOrder(t *testing.T) {
	for _, order := range []string{"LSC", "CSL"} {
		t.Run(order, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				breaker := resilience.NewBreaker(3, time.Hour, resilience.WithSlowCalls(300*ms))
				guards := chain(rpc.UnaryRateLimit(resilience.NewLimiter(100, 20)), rpc.UnaryShed(resilience.NewBulkhead(4)), rpc.UnaryCircuit(breaker))
				if order == "CSL" {
					slices.Reverse(guards)
				}
				call := guarded(t, func(context.Context) error { time.Sleep(200 * ms); return nil }, guards)
				var served, inVain atomic.Int64
				var clients sync.WaitGroup
				for range 600 { // for 10 s, in which the server can serve 200
					clients.Go(func() {
						ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
						defer cancel()
						switch status.Code(call(ctx)) {
						case codes.OK:
							served.Add(1)
						case codes.DeadlineExceeded:
							inVain.Add(1)
						}
					})
					time.Sleep(time.Second / 60)
				}
				clients.Wait()
				if served.Load() < 180 || inVain.Load() > 0 {
					t.Errorf("%d served, and %d waited in vain", served.Load(), inVain.Load())
				}
			})
		})
	}
}

func TestUnaryShedNeverStartsACallWhoseClientHasGone(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		bulkhead := resilience.NewBulkhead(1)
		bulkhead.TryAcquire()
		time.AfterFunc(500*ms, bulkhead.Release)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(100*ms, cancel)
		err := guarded(t, func(context.Context) error { t.Error("started"); return nil }, chain(rpc.UnaryShed(bulkhead)))(ctx)
		check.Equal(t, "code", status.Code(err), codes.Canceled)
		time.Sleep(time.Minute)
	})
}
