package relay

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry/view"
)

// A monitor shows what the relay does: in its log, on the page and as metrics.
type monitor struct {
	log      *slog.Logger
	refusals receive.Refusals
	recorder *view.Recorder
	registry *prometheus.Registry
	tracers  *sdktrace.TracerProvider
	meters   *sdkmetric.MeterProvider
	requests metric.Int64Counter
}

func newMonitor(log *slog.Logger) (*monitor, error) {
	m := &monitor{log: log, recorder: view.NewRecorder(view.ForOperators(flagNames)), registry: prometheus.NewRegistry()}
	m.recorder.Watch(&m.refusals)
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := otelprometheus.New(otelprometheus.WithRegisterer(m.registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	m.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	m.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(m.recorder), sdktrace.WithSampler(sdktrace.AlwaysSample()))
	m.requests, err = m.meters.Meter("holdfast/relay").Int64Counter("holdfast.relay.requests", metric.WithUnit("{request}"),
		metric.WithDescription("Requests that the relay has answered. One that it refused has an error.type."))
	return m, err
}

func (m *monitor) close() {
	// Neither provider exports anything, so neither has anything to fail at.
	_, _ = m.meters.Shutdown(context.Background()), m.tracers.Shutdown(context.Background())
}

// count records a request. Its signal is nil if it was refused before that was read.
func (m *monitor) count(signal *encode.Signal, a receive.Response, sender string) {
	var attributes []attribute.KeyValue
	if signal != nil {
		attributes = append(attributes, attribute.String("signal", signal.Name))
	}
	if a.Problem != "" {
		attributes = append(attributes, semconv.ErrorTypeKey.String(a.Problem))
	}
	m.requests.Add(context.Background(), 1, metric.WithAttributes(attributes...))
	if n := m.refusals.Add(a, time.Now()); n > 0 {
		m.log.Warn("refused", "problem", a.Problem, "requests", n, "sender", sender, "cause", a.Message)
	}
}

// handler serves the page's port.
func (m *monitor) handler(notReady func() error) http.Handler {
	healthy := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }
	ready := func(w http.ResponseWriter, req *http.Request) {
		if err := notReady(); err != nil {
			http.Error(w, record.Message(err), http.StatusServiceUnavailable)
		} else {
			healthy(w, req)
		}
	}
	metrics := promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true})

	mux := http.NewServeMux()
	mux.Handle("/{$}", m.recorder.Handler())
	for path, handler := range map[string]http.HandlerFunc{"/healthz": healthy, "/readyz": ready, "/metrics": metrics.ServeHTTP} {
		mux.Handle("GET "+path, handler)
		mux.Handle("GET "+path+"/{$}", handler)
	}
	return mux
}
