package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestOneCallSetsUpAllSignalsAndThePage(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	r := newRig(t, "HOLDFAST_SPOOL_DIR="+t.TempDir())
	defer r.backend.Stop()
	r.backend.Script(otlptest.Fail(http.StatusServiceUnavailable, "starting up"))
	ctx, cancel := context.WithCancel(t.Context())
	tel, err := holdfast.Start(ctx)
	check.NoError(t, err)
	cancel()
	tel.Watch(resilience.NewBreaker(1, time.Second, resilience.WithName("payments")))

	emit()
	check.Eventually(t, "a flush", func() bool { return tel.ForceFlush(t.Context()) == nil })
	check.Equal(t, "items", r.received().names, allSignals)
	wantText(t, pageData(tel), "otlp.export.traces", "otlp.export.metrics", "otlp.export.logs", "payments", "starting up")
	check.NoError(t, tel.Shutdown(t.Context()))
	check.NoError(t, tel.Shutdown(t.Context()))
}

func TestAnOptionsURLIsABaseForAllSignals(t *testing.T) {
	r := newRig(t)
	r.run(holdfast.WithExporterOptions(otlp.WithEndpointURL(r.backend.URL() + "/otlp")))
	check.Equal(t, "paths", r.received().paths, []string{"/otlp/v1/logs", "/otlp/v1/metrics", "/otlp/v1/traces"})
}

func TestTheProtocolFollowsTheVariableAndThenTheOptions(t *testing.T) {
	for _, tc := range []struct {
		name, variable string
		option         otlp.Option
		grpcSignals    int
		reports        []string
	}{
		{"neither", "", otlp.WithoutJitter(), 0, nil},
		{"the variable", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", otlp.WithoutJitter(), 3, nil},
		{"one signal's", "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL=grpc", otlp.WithoutJitter(), 1, nil},
		{"an option", "", otlpgrpc.WithServiceConfig("{}"), 3, nil},
		{"against gRPC", "OTEL_EXPORTER_OTLP_PROTOCOL=http/json", otlpgrpc.WithServiceConfig("{}"), 0, []string{"WithServiceConfig is ignored"}},
		{"against HTTP", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", otlp.WithProxy(nil), 3, []string{"WithProxy is ignored"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := newRig(t, strings.Fields(tc.variable)...)
			r.run(holdfast.WithExporterOptions(tc.option))
			got := r.received()
			check.Equal(t, "items", got.names, allSignals)
			check.Equal(t, "signals over gRPC", strings.Count(fmt.Sprint(got.paths), "Service/Export"), tc.grpcSignals)
			r.wantReports(tc.reports...)
		})
	}
}

func TestAResourceOfAnySchemaIsMergedOverTheVariables(t *testing.T) {
	r := newRig(t, "OTEL_SERVICE_NAME=variable", "OTEL_RESOURCE_ATTRIBUTES=team=blue")
	r.run(holdfast.WithResource(resource.NewWithAttributes("https://opentelemetry.io/schemas/1.4.0", attribute.String("service.name", "option"))),
		holdfast.WithResource(nil))
	got := r.received()
	check.Equal(t, "items", got.names, allSignals)
	for _, res := range got.resources {
		check.Equal(t, "resource", []any{res["service.name"], res["team"], res["telemetry.sdk.language"]}, []any{"option", "blue", "go"})
	}
	r.wantReports()
}

// redactor is a log processor that replaces each record's body.
type redactor struct{ stuck }

func (redactor) Enabled(context.Context, sdklog.EnabledParameters) bool { return true }
func (redactor) OnEmit(_ context.Context, r *sdklog.Record) error {
	r.SetBody(attribute.StringValue("redacted"))
	return nil
}

// stuck is the part of a processor that, if it is true, shuts down only at the deadline.
type stuck bool

func (stuck) ForceFlush(context.Context) error { return nil }
func (s stuck) Shutdown(ctx context.Context) error {
	if s {
		<-ctx.Done()
	}
	return ctx.Err()
}

type stuckSpanProcessor struct{ stuck }

func (stuckSpanProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) {}
func (stuckSpanProcessor) OnEnd(sdktrace.ReadOnlySpan)                     {}

type stuckReader struct{ sdkmetric.Reader }

func (stuckReader) Shutdown(ctx context.Context) error { return stuck(true).Shutdown(ctx) }

func TestEachProviderTakesFurtherOptions(t *testing.T) {
	r, spans := newRig(t), tracetest.NewSpanRecorder()
	r.run(holdfast.WithTracerProviderOptions(sdktrace.WithSpanProcessor(spans)),
		holdfast.WithMeterProviderOptions(sdkmetric.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: "orders"}, sdkmetric.Stream{Name: "sales"}))),
		holdfast.WithLoggerProviderOptions(sdklog.WithProcessor(redactor{})))
	check.Equal(t, "items", r.received().names, []string{"checkout", "redacted", "sales"})
	check.Equal(t, "the processor's first span", spans.Ended()[0].Name(), "checkout")
}

func TestTheSamplerIsObeyedWhileThePageSeesEveryRetry(t *testing.T) {
	for name, tc := range map[string]struct {
		variable string
		option   sdktrace.Sampler
	}{"variable": {"always_off", nil}, "option": {"always_on", sdktrace.NeverSample()}} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				r := newRigInMemory(t, "OTEL_TRACES_SAMPLER="+tc.variable)
				r.backend.Script(otlptest.Fail(http.StatusServiceUnavailable, "starting up"))
				tel := r.start(holdfast.WithSampler(tc.option))
				emit()
				_, _ = resilience.Attempt(t.Context(), resilience.Tries(2), func(context.Context) (int, error) { return 0, errors.New("deadlock") })
				time.Sleep(time.Minute)
				check.NoError(t, tel.Shutdown(t.Context()))
				wantText(t, pageData(tel), "deadlock", "starting up", `"recovered"`)
				check.Equal(t, "spans at the backend", len(r.received().spans), 0)
			})
		})
	}
}

func TestShutdownGivesEachSignalAllOfItsTime(t *testing.T) {
	for hung, want := range map[string][]string{"traces": {"order placed", "orders"}, "metrics": {"checkout", "order placed"}, "logs": {"checkout", "orders"}} {
		check.InBubble(t, func(t *testing.T) {
			r := newRigInMemory(t)
			began := time.Now()
			r.backend.Decide(func(req otlptest.Request) otlptest.Reply {
				if strings.HasSuffix(req.Path, hung) {
					return otlptest.Hang()
				}
				return otlptest.Accept().After(3 * time.Second)
			})
			tel := r.start()
			emit()
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
			defer cancel()
			check.ErrorIs(t, tel.Shutdown(ctx), otlp.ErrDropped)
			check.Equal(t, "it ends by its deadline", time.Since(began) <= 4*time.Second, true)
			check.Equal(t, "items", r.received().names, want)
		})
	}
}

func TestShutdownUsesItsWholeDeadline(t *testing.T) {
	for outage, want := range map[time.Duration][]string{18500 * time.Millisecond: allSignals, time.Hour: nil} {
		check.InBubble(t, func(t *testing.T) {
			r := newRigInMemory(t, "HOLDFAST_SPOOL_DIR="+t.TempDir())
			r.backend.Always(otlptest.Fail(http.StatusServiceUnavailable, "overloaded"))
			defer time.AfterFunc(outage, func() { r.backend.Always(otlptest.Accept()) }).Stop()
			tel, began := r.start(), time.Now()
			emit()
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			check.NoError(t, tel.Shutdown(ctx))
			check.Equal(t, "items", r.received().names, want)
			if want == nil {
				check.Equal(t, "time taken", time.Since(began), 20*time.Second)
				check.Equal(t, "reports of what stays", strings.Count(strings.Join(r.reported, "\n"), "stay in the spool"), 3)
			}
		})
	}
}

func TestShutdownUsesItsDeadlineForABackendThatItHasNeverReached(t *testing.T) {
	for outage, want := range map[time.Duration][]string{18500 * time.Millisecond: allSignals, time.Hour: nil} {
		check.InBubble(t, func(t *testing.T) {
			r := newRigInMemory(t)
			r.backend.Stop()
			defer time.AfterFunc(outage, func() { check.NoError(t, r.backend.Restart()) }).Stop()
			tel := r.start()
			emit()
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			err := tel.Shutdown(ctx)
			check.Equal(t, "items", r.received().names, want)
			check.Equal(t, "signals that name the deadline", strings.Count(fmt.Sprint(err), "deadline exceeded"), len(allSignals)-len(want))
		})
	}
}

func TestShutdownWithoutADeadlineGivesMetricsNone(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newRigInMemory(t)
		r.backend.Always(otlptest.Throttle(3 * time.Second))
		tel, began := r.start(), time.Now()
		emit()
		check.ErrorIs(t, tel.Shutdown(context.Background()), otlp.ErrDropped)
		check.Equal(t, "it ended within its patience", time.Since(began) <= 11*time.Second, true)
	})
}

func TestAFailingCallbackHidesNoResultOfAFlush(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newRigInMemory(t, "OTEL_TRACES_EXPORTER=none", "OTEL_LOGS_EXPORTER=none")
		r.backend.Always(otlptest.Fail(http.StatusServiceUnavailable, "overloaded"))
		tel := r.start()
		emit()
		check.ErrorIs(t, tel.ForceFlush(t.Context()), otlp.ErrQueued)
		broken := errors.New("the sensor is broken")
		_, err := otel.Meter("shop").Int64ObservableGauge("heat", metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error { return broken }))
		check.NoError(t, err)
		check.ErrorIs(t, tel.ForceFlush(t.Context()), broken, otlp.ErrQueued)
		check.ErrorIs(t, tel.Shutdown(t.Context()), broken, otlp.ErrDropped)
	})
}

func TestStuckProcessorsOfTheProgramsCostTheExportersNothing(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newRigInMemory(t)
		tel := r.start(holdfast.WithTracerProviderOptions(sdktrace.WithSpanProcessor(stuckSpanProcessor{true})),
			holdfast.WithMeterProviderOptions(sdkmetric.WithReader(stuckReader{sdkmetric.NewManualReader()})),
			holdfast.WithLoggerProviderOptions(sdklog.WithProcessor(redactor{true})))
		emit()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		check.ErrorIs(t, tel.Shutdown(ctx), context.DeadlineExceeded)
		check.Equal(t, "items", r.received().names, []string{"checkout", "orders", "redacted"})
	})
}

func TestShutdownWithAnEndedContextStillFillsTheSpool(t *testing.T) {
	r := newRig(t, "HOLDFAST_SPOOL_DIR="+t.TempDir())
	r.backend.Always(otlptest.Hang())
	tel := r.start()
	emit()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	check.ErrorIs(t, tel.Shutdown(ended), context.Canceled)

	r.backend.Always(otlptest.Accept())
	check.NoError(t, r.start().ForceFlush(t.Context()))
	check.Equal(t, "items", r.received().names, allSignals)
}

func TestAFailedStartLeavesNothing(t *testing.T) {
	r := newRig(t, "OTEL_PROPAGATORS=b3", "HOLDFAST_PAGE=0", `OTEL_SERVICE_NAME="shop"`)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	globals := func() string {
		return fmt.Sprintf("%p %p %p %p %q", otel.GetTracerProvider(), otel.GetMeterProvider(), otel.GetLoggerProvider(), otel.GetErrorHandler(),
			otel.GetTextMapPropagator().Fields())
	}
	otel.SetTextMapPropagator(noPropagator{})
	before, dir := globals(), t.TempDir()
	check.NoError(t, os.WriteFile(filepath.Join(dir, "logs"), nil, 0o600)) // so that only the last exporter fails

	tel, err := holdfast.Start(t.Context(), holdfast.WithExporterOptions(otlp.WithSpool(dir)))
	check.ErrorHas(t, err, "exporter of logs", "WithSpool")
	check.Equal(t, "globals", globals(), before)
	check.Equal(t, "the variable", os.Getenv("OTEL_SERVICE_NAME"), `"shop"`)
	check.NoError(t, errors.Join(tel.ForceFlush(t.Context()), tel.Shutdown(t.Context())))

	check.NoError(t, os.Remove(filepath.Join(dir, "logs")))
	r.run(holdfast.WithExporterOptions(otlp.WithSpool(dir))) // the spools are not locked
	r.backend.Stop()
}

func TestThePageVariableServesThePageUntilShutdown(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	address := taken.Addr().String()
	_, port, _ := net.SplitHostPort(address)
	r := newRig(t, "HOLDFAST_PAGE= '"+port+"' ")
	r.run()
	r.wantReports("HOLDFAST_PAGE is ignored: listen tcp " + address)
	check.Equal(t, "items", r.received().names, allSignals)

	check.NoError(t, taken.Close())
	tel := r.start()
	resp, err := http.Get("http://" + address + "/?format=json")
	check.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check.NoError(t, err)
	wantText(t, string(body), "otlp.export.logs")

	check.NoError(t, tel.Shutdown(t.Context()))
	freed, err := net.Listen("tcp", address)
	check.NoError(t, err)
	check.NoError(t, freed.Close())
}

func init() {
	// slog's output stands for a bridge, since it takes over package log in the same way.
	run := func(opts ...otlp.Option) {
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stdout, nil)))
		tel, _ := holdfast.Start(context.Background(), holdfast.WithExporterOptions(opts...))
		emit()
		_ = tel.Shutdown(context.Background())
		otel.Handle(errors.New("afterwards"))
	}
	programs["default handler"] = func() { run() }
	programs["failed"] = func() { run(otlp.WithConcurrency(0)) }
	programs["own handler"] = func() {
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { fmt.Println("own:", err) }))
		run()
	}
}

func TestReportsReachStandardErrorUnlessTheProgramHasAHandler(t *testing.T) {
	r := newRig(t, "HOLDFAST_MAX_AGE=soon")
	r.backend.Always(otlptest.Partial(1, "too old"))

	stdout, stderr := runProgram(t, "default handler")
	wantText(t, stderr, "HOLDFAST_MAX_AGE is ignored", "too old", "afterwards")
	check.Equal(t, "what slog got", stdout, "")

	stdout, stderr = runProgram(t, "own handler")
	wantText(t, stdout, "own: holdfast: HOLDFAST_MAX_AGE is ignored", "too old")
	check.Equal(t, "standard error", stderr, "")

	stdout, _ = runProgram(t, "failed")
	wantText(t, stdout, "msg=afterwards")
}

func TestTheExportersMetricsArrive(t *testing.T) {
	r := newRig(t)
	runProgram(t, "flush")
	found := false
	for _, req := range r.backend.Requests() {
		for _, res := range req.Metrics.ResourceMetrics().All() {
			for _, scope := range res.ScopeMetrics().All() {
				for _, m := range scope.Metrics().All() {
					found = found || m.Name() == "otel.sdk.exporter.log.inflight"
				}
			}
		}
	}
	check.Equal(t, "the log exporter's metric arrived", found, true)
}

func init() {
	programs["flush"] = func() {
		tel, err := holdfast.Start(context.Background())
		emit()
		if err := errors.Join(err, tel.ForceFlush(context.Background()), tel.Shutdown(context.Background())); err != nil {
			panic(err)
		}
	}
}

func TestAHealthyServicesBackendGetsOnlyItsOwnSpans(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newRigInMemory(t)
		tel := r.start()
		for range 60 {
			emit()
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)
		check.NoError(t, tel.Shutdown(t.Context()))
		check.Equal(t, "spans", len(r.received().spans), 60)
		wantText(t, pageData(tel), `"ok"`)
	})
}
