package exit_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/metric"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

// A setup is how a program exports.
type setup string

const (
	official  setup = "the official exporter"
	swapped   setup = "holdfast's exporter"
	spooled   setup = "holdfast's exporter with a spool"
	journaled setup = "holdfast's exporter and processor with a spool"
)

func (s setup) options(t *testing.T, url string, client *http.Client) []otlp.Option {
	opts := []otlp.Option{otlp.WithEndpointURL(url), otlp.WithHTTPClient(client)}
	if s != swapped {
		opts = append(opts, otlp.WithSpool(t.TempDir()))
	}
	return opts
}

// By default the official exporters give an export 10 s, retries included. They drop that
// limit when they are given a client, as they must be here, so these types restore it.
type (
	timedSpans   struct{ sdktrace.SpanExporter }
	timedMetrics struct{ sdkmetric.Exporter }
	timedLogs    struct{ sdklog.Exporter }
)

func timed[T any](ctx context.Context, export func(context.Context, T) error, data T) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return export(ctx, data)
}

func (e timedSpans) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	return timed(ctx, e.SpanExporter.ExportSpans, spans)
}

func (e timedMetrics) Export(ctx context.Context, data *metricdata.ResourceMetrics) error {
	return timed(ctx, e.Exporter.Export, data)
}

func (e timedLogs) Export(ctx context.Context, records []sdklog.Record) error {
	return timed(ctx, e.Exporter.Export, records)
}

type provider interface {
	ForceFlush(context.Context) error
	Shutdown(context.Context) error
}

type signal struct {
	name  string
	start func(t *testing.T, how setup, url string, client *http.Client) (emit func(i int), _ provider)
}

var signals = []signal{{"traces", startTraces}, {"metrics", startMetrics}, {"logs", startLogs}}

func startTraces(t *testing.T, how setup, url string, client *http.Client) (func(int), provider) {
	var exp sdktrace.SpanExporter
	var err error
	if url += "/v1/traces"; how == official {
		exp, err = otlptracehttp.New(t.Context(), otlptracehttp.WithEndpointURL(url), otlptracehttp.WithHTTPClient(client))
		exp = timedSpans{exp}
	} else {
		exp, err = otlp.NewTraceExporter(t.Context(), how.options(t, url, client)...)
	}
	check.NoError(t, err)
	var processor sdktrace.SpanProcessor
	if how == journaled {
		processor = otlp.NewSpanProcessor(exp)
	} else {
		processor = sdktrace.NewBatchSpanProcessor(exp)
	}
	p := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(processor))
	return func(i int) {
		_, span := p.Tracer("job").Start(t.Context(), "step")
		span.SetAttributes(attribute.Int("step", i))
		span.End()
	}, p
}

func startMetrics(t *testing.T, how setup, url string, client *http.Client) (func(int), provider) {
	var exp sdkmetric.Exporter
	var err error
	if url += "/v1/metrics"; how == official {
		exp, err = otlpmetrichttp.New(t.Context(), otlpmetrichttp.WithEndpointURL(url), otlpmetrichttp.WithHTTPClient(client))
		exp = timedMetrics{exp}
	} else {
		exp, err = otlp.NewMetricExporter(t.Context(), how.options(t, url, client)...)
	}
	check.NoError(t, err)
	p := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exp)))
	steps, err := p.Meter("job").Int64Counter("steps")
	check.NoError(t, err)
	return func(i int) { steps.Add(t.Context(), 1, metric.WithAttributes(attribute.Int("step", i))) }, p
}

func startLogs(t *testing.T, how setup, url string, client *http.Client) (func(int), provider) {
	var exp sdklog.Exporter
	var err error
	if url += "/v1/logs"; how == official {
		exp, err = otlploghttp.New(t.Context(), otlploghttp.WithEndpointURL(url), otlploghttp.WithHTTPClient(client))
		exp = timedLogs{exp}
	} else {
		exp, err = otlp.NewLogExporter(t.Context(), how.options(t, url, client)...)
	}
	check.NoError(t, err)
	var processor sdklog.Processor
	if how == journaled {
		processor = otlp.NewLogProcessor(exp)
	} else {
		processor = sdklog.NewBatchProcessor(exp)
	}
	p := sdklog.NewLoggerProvider(sdklog.WithProcessor(processor))
	return func(i int) {
		var record log.Record
		record.AddAttributes(attribute.Int("step", i))
		p.Logger("job").Emit(t.Context(), record)
	}, p
}
