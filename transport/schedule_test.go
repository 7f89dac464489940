// Package transport_test holds what concerns all of the transports at once.
package transport_test

import (
	"context"
	"net"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/memnet"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
	"github.com/holdfast/holdfast/transport/rpc"
	"github.com/holdfast/holdfast/transport/tcp"
	"github.com/holdfast/holdfast/transport/web"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// failures is how often each transport's peer fails before it succeeds.
const failures = 4

func TestOnePolicyGivesEveryTransportTheSameSchedule(t *testing.T) {
	const ms = time.Millisecond
	policy := resilience.Tries(failures + 1).Base(100 * ms).Cap(500 * ms)
	schedule := []time.Duration{100 * ms, 200 * ms, 400 * ms, 500 * ms}

	for component, run := range map[telemetry.Component]func(*testing.T, resilience.Retry, trace.TracerProvider){
		telemetry.ComponentExporter: export,
		telemetry.ComponentListener: with(accept),
		telemetry.ComponentDialer:   with(dial),
		telemetry.ComponentHTTP:     with(get),
		telemetry.ComponentGRPC:     with(invoke),
	} {
		t.Run(string(component), func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				rec := spantest.New()
				run(t, policy, rec.TracerProvider)
				synctest.Wait()

				attempts := rec.Attempts()
				var gaps []time.Duration
				for i := 1; i < len(attempts); i++ {
					gaps = append(gaps, attempts[i].StartTime().Sub(attempts[i-1].EndTime()))
				}
				check.Equal(t, "the curve's delays", attempts.Durations(telemetry.DelayKey), schedule)
				check.Equal(t, "the waits chosen", attempts.Durations(telemetry.WaitKey), schedule)
				check.Equal(t, "the gaps between the spans", gaps, schedule)
				check.Equal(t, "numbers", attempts.Strings(telemetry.AttemptKey), []string{"1", "2", "3", "4", "5"})
				check.Equal(t, "outcome", rec.Calls().Strings(telemetry.OutcomeKey), []string{"recovered"})
				check.Equal(t, "component", rec.Calls().Strings(telemetry.ComponentKey), []string{string(component)})
			})
		})
	}
}

// with runs a transport with those options.
func with[O any](run func(*testing.T, resilience.Retry, trace.TracerProvider, ...O), opts ...O) func(*testing.T, resilience.Retry, trace.TracerProvider) {
	return func(t *testing.T, policy resilience.Retry, tp trace.TracerProvider) { run(t, policy, tp, opts...) }
}

func TestJitterLengthensEachWaitByUpToItself(t *testing.T) {
	for name, run := range map[string]func(*testing.T, resilience.Retry, trace.TracerProvider){
		"listener": with(accept, tcp.WithJitter()),
		"dialer":   with(dial, tcp.WithJitter()),
		"http":     with(get, web.WithJitter()),
		"grpc":     with(invoke, rpc.WithJitter()),
	} {
		t.Run(name, func(t *testing.T) {
			var shares []float64
			for range 25 {
				check.InBubble(t, func(t *testing.T) {
					rec, policy := spantest.New(), resilience.Tries(failures+1)
					run(t, policy, rec.TracerProvider)
					attempts := rec.Attempts()
					for i, wait := range attempts.Durations(telemetry.WaitKey) {
						delay := policy.Delay(i + 1)
						check.Equal(t, "the curve's delay", attempts.Durations(telemetry.DelayKey)[i], delay)
						check.Equal(t, "the gap between the spans", attempts[i+1].StartTime().Sub(attempts[i].EndTime()), wait)
						shares = append(shares, float64(wait-delay)/float64(delay))
					}
				})
			}
			// All of 100 shares miss a third of the range less than once in 10¹⁷ runs.
			if least, most := slices.Min(shares), slices.Max(shares); least < 0 || least > 1.0/3 || most < 2.0/3 || most > 1 {
				t.Errorf("waits were lengthened by shares from %v to %v", least, most)
			}
		})
	}
}

func export(t *testing.T, policy resilience.Retry, tp trace.TracerProvider) {
	collector, err := otlptest.Start(otlptest.InMemory())
	check.NoError(t, err)
	defer collector.Stop()
	refused := 0 // of the requests with the program's span, and not the canaries between them
	collector.Decide(func(req otlptest.Request) otlptest.Reply {
		if refused == failures {
			return otlptest.Accept()
		}
		if req.Traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0).Name() == "work" {
			refused++
		}
		return otlptest.Fail(http.StatusServiceUnavailable, "busy")
	})

	client := &http.Client{Transport: &http.Transport{DialContext: collector.Dial}}
	defer client.CloseIdleConnections()
	exporter, err := otlp.NewTraceExporter(t.Context(), otlp.WithEndpointURL(collector.URL()+"/v1/traces"), otlp.WithHTTPClient(client),
		otlp.WithPolicy(policy), otlp.WithoutJitter(), otlp.WithTracerProvider(tp))
	check.NoError(t, err)
	check.NoError(t, exporter.ExportSpans(t.Context(), tracetest.SpanStubs{{Name: "work"}}.Snapshots()))
	time.Sleep(time.Minute) // a flush would cut the waits short
	check.NoError(t, exporter.Shutdown(t.Context()))
}

// shortListener runs out of descriptors at first.
type shortListener struct {
	net.Listener
	calls int
}

func (l *shortListener) Accept() (net.Conn, error) {
	if l.calls++; l.calls <= failures {
		return nil, syscall.EMFILE
	}
	conn, _ := net.Pipe()
	return conn, nil
}

func accept(t *testing.T, policy resilience.Retry, tp trace.TracerProvider, opts ...tcp.Option) {
	ln := tcp.NewListener(&shortListener{Listener: memnet.Listen()}, append(opts, tcp.WithPolicy(policy), tcp.WithTracerProvider(tp))...)
	defer ln.Close()
	conn, err := ln.Accept()
	check.NoError(t, err)
	conn.Close()
}

func dial(t *testing.T, policy resilience.Retry, tp trace.TracerProvider, opts ...tcp.Option) {
	peer := new(shortListener)
	connect := tcp.WithDialFunc(func(context.Context, string, string) (net.Conn, error) { return peer.Accept() })
	conn, err := tcp.NewDialer(append(opts, connect, tcp.WithPolicy(policy), tcp.WithTracerProvider(tp))...).DialContext(t.Context(), "tcp", "api.test:80")
	check.NoError(t, err)
	conn.Close()
}

func get(t *testing.T, policy resilience.Retry, tp trace.TracerProvider, opts ...web.Option) {
	ln, calls := memnet.Listen(), 0
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls++; calls <= failures {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})}
	go func() { _ = server.Serve(ln) }()
	defer server.Close()

	base := &http.Transport{DialContext: ln.DialContext}
	client := &http.Client{Transport: web.NewTransport(base, policy, append(opts, web.WithTracerProvider(tp))...)}
	defer client.CloseIdleConnections()
	resp, err := client.Get("http://api.test/")
	check.NoError(t, err)
	resp.Body.Close()
}

func invoke(t *testing.T, policy resilience.Retry, tp trace.TracerProvider, opts ...rpc.Option) {
	ln, calls := memnet.Listen(), 0
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if calls++; calls <= failures {
			return nil, status.Error(codes.Unavailable, "busy")
		}
		return handle(ctx, req)
	}))
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(ln) }()
	defer server.Stop()

	cc, err := grpc.NewClient("passthrough:///api.test", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(ln.Dial),
		grpc.WithUnaryInterceptor(rpc.UnaryRetry(policy, append(opts, rpc.WithTracerProvider(tp))...)))
	check.NoError(t, err)
	defer cc.Close()
	_, err = healthpb.NewHealthClient(cc).Check(t.Context(), new(healthpb.HealthCheckRequest))
	check.NoError(t, err)
}
