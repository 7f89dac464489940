package otlpgrpc_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/memnet"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// The behavior that all wires share is tested in package otlp.

func TestMain(m *testing.M) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	goleak.VerifyTestMain(m)
}

// server is a real gRPC trace service.
type server struct {
	ptraceotlp.UnimplementedGRPCServer
	firstErr        error
	warning         string
	requests, spans atomic.Int64
}

func (s *server) Export(_ context.Context, req ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	resp := ptraceotlp.NewExportResponse()
	if s.requests.Add(1) == 1 && s.firstErr != nil {
		return resp, s.firstErr
	}
	if spans := req.Traces().ResourceSpans().At(0).ScopeSpans().At(0).Spans(); spans.At(0).Name() != telemetry.CanaryName {
		s.spans.Add(int64(req.Traces().SpanCount()))
	}
	resp.PartialSuccess().SetErrorMessage(s.warning)
	return resp, nil
}

func (s *server) serve(t *testing.T, ln net.Listener, opts ...grpc.ServerOption) {
	srv := grpc.NewServer(opts...)
	ptraceotlp.RegisterGRPCServer(srv, s)
	go func() { _ = srv.Serve(ln) }()
	t.Cleanup(srv.Stop)
}

// inMemory serves s, and returns an exporter that reaches it.
func (s *server) inMemory(t *testing.T, serverOpt grpc.ServerOption, opts ...otlp.Option) *otlp.TraceExporter {
	ln := memnet.Listen()
	s.serve(t, ln, serverOpt)
	dial := grpc.WithContextDialer(ln.Dial)
	return open(t, append(opts, otlpgrpc.WithEndpoint("passthrough://me:hunter22@proxy/server:4317?token=a/hunter22"), otlpgrpc.WithInsecure(), otlpgrpc.WithDialOption(dial))...)
}

func open(t *testing.T, opts ...otlp.Option) *otlp.TraceExporter {
	t.Helper()
	exp, err := otlpgrpc.NewTraceExporter(t.Context(), append(opts, otlp.WithoutJitter(), otlp.WithAnswerWait(time.Minute))...)
	check.NoError(t, err)
	t.Cleanup(func() { _ = exp.Shutdown(t.Context()) })
	return exp
}

func spans(n, bytesEach int) []sdktrace.ReadOnlySpan {
	stubs := make(tracetest.SpanStubs, n)
	for i := range stubs {
		stubs[i].Attributes = []attribute.KeyValue{attribute.String("padding", strings.Repeat("x", bytesEach))}
	}
	return stubs.Snapshots()
}

// deliveredAfter returns the stats of one span that was retried after code. A
// server that says that it gave up may have stored the span all the same.
func deliveredAfter(code codes.Code) otlp.Stats {
	if code == codes.DeadlineExceeded || code == codes.Canceled {
		return otlp.Stats{Delivered: 1, Resent: 1}
	}
	return otlp.Stats{Delivered: 1}
}

func TestTheSpecificationsStatusTable(t *testing.T) {
	retryable := map[codes.Code]bool{
		codes.Canceled: true, codes.DeadlineExceeded: true, codes.Aborted: true,
		codes.OutOfRange: true, codes.Unavailable: true, codes.DataLoss: true,
	}
	denied := map[codes.Code]bool{codes.Unauthenticated: true, codes.PermissionDenied: true, codes.NotFound: true, codes.Unimplemented: true}
	for code := codes.Canceled; code <= codes.Unauthenticated+1; code++ {
		for _, hint := range []time.Duration{0, 7 * time.Second} {
			check.InBubble(t, func(t *testing.T) {
				s := status.New(code, "the server's words")
				if hint > 0 {
					s, _ = s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(hint)})
				}
				exp := (&server{firstErr: s.Err()}).inMemory(t, grpc.EmptyServerOption{}, otlp.WithStrictRetries())
				err := exp.ExportSpans(t.Context(), spans(1, 0))
				if retryable[code] || code == codes.ResourceExhausted && hint > 0 {
					check.NoError(t, err)
					check.Equal(t, code.String()+": wait", time.Until(exp.Status().NextTry), max(hint, 100*time.Millisecond))
					time.Sleep(time.Minute)
					check.Equal(t, code.String(), exp.Stats(), deliveredAfter(code))
					return
				}
				check.ErrorHas(t, err, "the server's words")
				check.Equal(t, "the error's code", status.Code(err), code)
				check.Equal(t, code.String(), exp.Stats(), otlp.Stats{Rejected: 1})
				check.Equal(t, code.String()+" counts toward the breaker", exp.Status().Failures == 1, denied[code])
			})
		}
	}
}

func TestNoCodeIsFinalByDefault(t *testing.T) {
	for code := codes.Canceled; code <= codes.Unauthenticated+1; code++ {
		check.InBubble(t, func(t *testing.T) {
			exp := (&server{firstErr: status.Error(code, "the server's words")}).inMemory(t, grpc.EmptyServerOption{})
			_ = exp.ExportSpans(t.Context(), spans(1, 0))
			time.Sleep(time.Minute)
			check.Equal(t, code.String(), exp.Stats(), deliveredAfter(code))
		})
	}
}

// Tempo 2 limits bytes with a token bucket, and sends no RetryInfo.
func TestARateLimitWithoutRetryInfoLosesNothing(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		const perSecond, burst = 100_000, 150_000
		var mu sync.Mutex
		tokens, filled := float64(burst), time.Now()
		limit := grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			size := req.(interface{ SizeProto() int }).SizeProto()
			mu.Lock()
			defer mu.Unlock()
			if tokens, filled = min(tokens+time.Since(filled).Seconds()*perSecond, burst), time.Now(); tokens < float64(size) {
				return nil, status.Errorf(codes.ResourceExhausted,
					"RATE_LIMITED: ingestion rate limit (local: %d bytes, global: 0 bytes) exceeded while adding %d bytes for user a", perSecond, size)
			}
			tokens -= float64(size)
			return next(ctx, req)
		})
		s := new(server)
		exp := s.inMemory(t, limit)
		for range 300 {
			check.NoError(t, exp.ExportSpans(t.Context(), spans(10, 3000)))
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(3 * time.Minute)
		check.Equal(t, "delivered", exp.Stats().Delivered, 3000)
		check.Equal(t, "spans", s.spans.Load(), 3000)
	})
}

// A proxy that does not speak gRPC answers with HTTP, or resets the stream.
func TestErrorsOfTheTransportLoseNothing(t *testing.T) {
	for _, fault := range []int{400, 404, 408, 500, 502, 522, 0} {
		check.InBubble(t, func(t *testing.T) {
			s, backend, ln, until := new(server), grpc.NewServer(), memnet.Listen(), time.Now().Add(2*time.Second)
			ptraceotlp.RegisterGRPCServer(backend, s)
			proxy := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				switch {
				case !time.Now().Before(until):
					backend.ServeHTTP(w, req)
				case fault == 0:
					panic(http.ErrAbortHandler)
				default:
					http.Error(w, "<html>", fault)
				}
			})}
			proxy.Protocols.SetUnencryptedHTTP2(true)
			go func() { _ = proxy.Serve(ln) }()
			defer proxy.Close()
			dial := grpc.WithContextDialer(ln.Dial)
			exp := open(t, otlpgrpc.WithEndpoint("passthrough:///proxy"), otlpgrpc.WithInsecure(), otlpgrpc.WithDialOption(dial))
			for range 40 {
				_ = exp.ExportSpans(t.Context(), spans(1, 0)) // an unclear answer is an error
			}
			time.Sleep(time.Minute)
			stats := exp.Stats()
			check.Equal(t, fmt.Sprint("after ", fault), []any{stats.Delivered, s.spans.Load(), stats.Resent > 0}, []any{int64(40), int64(40), fault == 0 || fault == 502})
		})
	}
}

func TestMessagesThatAreTooLarge(t *testing.T) {
	for name, tc := range map[string]struct {
		server       *server
		limit        int
		opt          otlp.Option
		spans, bytes int
		want         otlp.Stats
		mostRequests int64
	}{
		"for the default of 4 MiB":          {new(server), 4 << 20, otlp.WithName(""), 6, 1 << 20, otlp.Stats{Delivered: 6}, 2},
		"for the server":                    {new(server), 3000, otlp.WithName(""), 8, 1000, otlp.Stats{Delivered: 8}, 6},
		"for the server, once decompressed": {new(server), 3000, otlpgrpc.WithCompressor(" ZSTD "), 8, 1000, otlp.Stats{Delivered: 8}, 6},
		"for us, as an answer":              {&server{warning: strings.Repeat("x", 2000)}, 1 << 20, otlp.WithMaxResponseSize(1000), 8, 0, otlp.Stats{Rejected: 8}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			exp := tc.server.inMemory(t, grpc.MaxRecvMsgSize(tc.limit), tc.opt)
			_ = exp.ExportSpans(t.Context(), spans(tc.spans, tc.bytes))
			check.Equal(t, "stats", exp.Stats(), tc.want)
			if n := tc.server.requests.Load(); n > tc.mostRequests {
				t.Errorf("%d requests were served", n)
			}
		})
	}
}

func TestTargets(t *testing.T) {
	s := new(server)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	s.serve(t, ln)
	addr := ln.Addr().String()
	targets := []string{addr, " " + addr + "/ ", "HTTP://" + addr + "/v1/traces", "grpc://" + addr, "dns:///" + addr, "passthrough:///" + addr}
	if runtime.GOOS != "windows" {
		dir, err := os.MkdirTemp("", "") // t.TempDir can be too long for a socket
		check.NoError(t, err)
		defer os.RemoveAll(dir)
		ln, err := net.Listen("unix", filepath.Join(dir, "Otel.sock"))
		check.NoError(t, err)
		s.serve(t, ln)
		targets = append(targets, "unix://"+ln.Addr().String(), "unix:"+ln.Addr().String())
	}
	deliver := func(t *testing.T, opts ...otlp.Option) {
		exp := open(t, opts...)
		check.NoError(t, exp.ExportSpans(t.Context(), spans(1, 0)))
		check.Equal(t, "stats, with last error "+exp.Status().LastError, exp.Stats(), otlp.Stats{Delivered: 1})
	}
	for _, target := range targets {
		t.Run(target, func(t *testing.T) {
			deliver(t, otlpgrpc.WithEndpoint(target), otlpgrpc.WithInsecure(), otlpgrpc.WithReconnectionPeriod(time.Minute), otlpgrpc.WithServiceConfig("{}"))
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", target)
			if !strings.HasPrefix(target, "unix") && !strings.HasPrefix(target, "HTTP") {
				t.Setenv("OTEL_EXPORTER_OTLP_INSECURE", "true")
			}
			deliver(t)
		})
	}
	deliver(t, otlpgrpc.WithEndpointURL("http://"+addr))

	exp := open(t, otlpgrpc.WithEndpointURL("passthrough:///"+addr))
	check.NoError(t, exp.ExportSpans(t.Context(), spans(1, 0)))
	check.Equal(t, "a resolver's name keeps TLS on", exp.Stats(), otlp.Stats{Queued: 1})
}

type flakyToken struct{ calls atomic.Int64 }

func (*flakyToken) RequireTransportSecurity() bool { return true }
func (f *flakyToken) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	switch f.calls.Add(1) {
	case 1:
		return nil, errors.New("the token source is down")
	case 2:
		return nil, status.Error(codes.Internal, "the token service failed")
	}
	return map[string]string{"authorization": "fresh"}, nil
}

func TestCredentials(t *testing.T) {
	id := check.NewIdentity(t)
	collector, err := otlptest.Start(otlptest.WithTLS(&tls.Config{Certificates: []tls.Certificate{id.Certificate}}))
	check.NoError(t, err)
	defer collector.Stop()
	exp := open(t, otlpgrpc.WithEndpoint(collector.Addr()), otlpgrpc.WithInsecure(), otlp.WithFlushPatience(time.Minute),
		otlpgrpc.WithTLSCredentials(credentials.NewClientTLSFromCert(id.Pool, "")),
		otlpgrpc.WithHeaders(map[string]string{"Tenant": "blue", "näme": "not for gRPC"}),
		otlpgrpc.WithDialOption(grpc.WithPerRPCCredentials(new(flakyToken))))
	check.NoError(t, exp.ExportSpans(t.Context(), spans(1, 0)))
	check.NoError(t, exp.ForceFlush(t.Context()))
	header := collector.Requests()[0].Header
	check.Equal(t, "metadata", []string{header.Get("Authorization"), header.Get("Tenant")}, []string{"fresh", "blue"})
}

func TestATargetsSecretsAreNotItsAddress(t *testing.T) {
	recording := spantest.New()
	exp := new(server).inMemory(t, grpc.EmptyServerOption{}, otlp.WithTracerProvider(recording.TracerProvider))
	check.NoError(t, exp.ExportSpans(t.Context(), spans(1, 0)))
	check.NoError(t, exp.Shutdown(t.Context()))
	check.Equal(t, "address", append(recording.Calls().Strings("server.address"), recording.Calls().Strings("server.port")...), []string{"server", "4317"})
}

func TestABorrowedConnectionIsWokenAndLeftOpen(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		collector, err := otlptest.Start(otlptest.InMemory())
		check.NoError(t, err)
		defer collector.Stop()
		conn, err := grpc.NewClient("passthrough:///collector", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) { return collector.Dial(ctx, "", addr) }))
		check.NoError(t, err)
		defer conn.Close()

		collector.Stop()
		exp := open(t, otlpgrpc.WithGRPCConn(conn))
		check.NoError(t, exp.ExportSpans(t.Context(), spans(1, 0)))
		time.Sleep(20 * time.Minute) // gRPC's own delay would reach two minutes
		check.NoError(t, collector.Restart())
		time.Sleep(6 * time.Second)
		check.Equal(t, "stats", exp.Stats(), otlp.Stats{Delivered: 1})
		check.NoError(t, exp.Shutdown(t.Context()))
		check.Equal(t, "the connection", conn.GetState(), connectivity.Ready)
	})
}

func TestEveryConstructorRejectsHTTPOptions(t *testing.T) {
	for name, opt := range map[string]otlp.Option{
		"WithURLPath": otlp.WithURLPath("/x"), "WithEncoding": otlp.WithEncoding(otlp.EncodingJSON),
		"WithProxy": otlp.WithProxy(http.ProxyFromEnvironment), "WithHTTPClient": otlp.WithHTTPClient(new(http.Client)),
		"WithServiceConfig": otlpgrpc.WithServiceConfig("{"),
	} {
		_, traceErr := otlpgrpc.NewTraceExporter(t.Context(), opt)
		_, metricErr := otlpgrpc.NewMetricExporter(t.Context(), opt)
		_, logErr := otlpgrpc.NewLogExporter(t.Context(), opt)
		_, forwarderErr := otlpgrpc.NewForwarder(t.Context(), opt)
		for _, err := range []error{traceErr, metricErr, logErr, forwarderErr} {
			check.ErrorHas(t, err, name)
		}
	}
}

func TestProtocolFromEnv(t *testing.T) {
	for _, tc := range []struct{ general, specific, want string }{
		{"", "", "application/x-protobuf"},
		{" GRPC ", "", "application/grpc"},
		{"grpc", "http/json", "application/json"},
		{"http/protobuf", "grpc", "application/grpc"},
	} {
		t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", tc.general)
		t.Setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", tc.specific)
		collector, err := otlptest.Start()
		check.NoError(t, err)
		exp, err := otlp.NewTraceExporter(t.Context(), otlp.WithEndpoint(collector.URL()), otlp.WithFlushPatience(time.Minute),
			otlp.WithURLPath("/for/http"), otlpgrpc.WithServiceConfig("{}"), otlpgrpc.WithProtocolFromEnv())
		check.NoError(t, err)
		check.NoError(t, exp.ExportSpans(t.Context(), spans(1, 0)))
		check.NoError(t, exp.Shutdown(t.Context()))
		check.Equal(t, "content type", collector.Requests()[0].Header.Get("Content-Type"), tc.want)
		collector.Stop()
	}
}
