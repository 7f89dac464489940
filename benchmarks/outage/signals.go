package main

import (
	"context"
	"encoding/binary"
	"net/http"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/benchmarks/internal/load"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// The setups that are compared.
const (
	official = "official"
	// The tuned exporter has a client of its own, whose timeout bounds one
	// attempt where WithTimeout would bound all.
	tuned    = "official, tuned"
	holdfast = "holdfast"
	stock    = "holdfast, SDK's batcher"
)

var setups = []string{official, tuned, holdfast, stock}

// A program emits numbered items through one setup.
type program struct {
	emit     func(n int)
	shutdown func(context.Context) error
}

type signal struct {
	noun string
	// busy is the rate for a backend that is healthy but far away.
	busy int
	open func(ctx context.Context, setup, addr string) (program, error)
	// items returns the load's items in a request.
	items func(otlptest.Request) []item
}

// An item is a span or a record of the load. The first of every markEvery is marked.
type item struct {
	id     uint64
	marked bool
}

// markEvery is how often the attributes of the load's spans repeat.
const markEvery = 1024

var (
	spans   = signal{"spans", 10_000, openSpans, spansIn}
	records = signal{"records", 5000, openRecords, recordsIn}
	signals = []signal{spans, records}
)

var patientRetry = otlp.RetryConfig{Enabled: true, InitialInterval: 100 * time.Millisecond, MaxInterval: 5 * time.Second, MaxElapsedTime: time.Hour}

func openSpans(ctx context.Context, setup, addr string) (_ program, err error) {
	var exp sdktrace.SpanExporter
	var batching []sdktrace.BatchSpanProcessorOption
	opts := []otlptracehttp.Option{otlptracehttp.WithEndpoint(addr), otlptracehttp.WithInsecure()}
	switch setup {
	case tuned:
		opts = append(opts, otlptracehttp.WithHTTPClient(&http.Client{Timeout: 10 * time.Second}), otlptracehttp.WithRetry(otlptracehttp.RetryConfig(patientRetry)))
		batching = append(batching, sdktrace.WithMaxQueueSize(100_000), sdktrace.WithMaxExportBatchSize(4096), sdktrace.WithExportTimeout(time.Hour))
		fallthrough
	case official:
		exp, err = otlptracehttp.New(ctx, opts...)
	default:
		exp, err = otlp.NewTraceExporter(ctx, otlp.WithEndpoint(addr), otlp.WithInsecure())
	}
	if err != nil {
		return program{}, err
	}
	provider := sdktrace.NewTracerProvider()
	if setup == holdfast {
		provider.RegisterSpanProcessor(otlp.NewSpanProcessor(exp.(*otlp.TraceExporter)))
	} else {
		provider.RegisterSpanProcessor(sdktrace.NewBatchSpanProcessor(exp, batching...))
	}
	otel.SetTracerProvider(provider)
	tracer := provider.Tracer("shop")
	return program{func(n int) { load.Emit(tracer, n) }, provider.Shutdown}, nil
}

func spansIn(req otlptest.Request) (items []item) {
	for _, rs := range req.Traces.ResourceSpans().All() {
		for _, ss := range rs.ScopeSpans().All() {
			for _, span := range ss.Spans().All() {
				if id := span.SpanID(); span.Name() == load.SpanName {
					order, _ := span.Attributes().Get("order.id")
					items = append(items, item{binary.BigEndian.Uint64(id[:]), order.Str() == "0"})
				}
			}
		}
	}
	return items
}

func openRecords(ctx context.Context, setup, addr string) (_ program, err error) {
	var exp sdklog.Exporter
	var batching []sdklog.BatchProcessorOption
	opts := []otlploghttp.Option{otlploghttp.WithEndpoint(addr), otlploghttp.WithInsecure()}
	switch setup {
	case tuned:
		opts = append(opts, otlploghttp.WithHTTPClient(&http.Client{Timeout: 10 * time.Second}), otlploghttp.WithRetry(otlploghttp.RetryConfig(patientRetry)))
		batching = append(batching, sdklog.WithMaxQueueSize(100_000), sdklog.WithExportMaxBatchSize(4096), sdklog.WithExportTimeout(time.Hour))
		fallthrough
	case official:
		exp, err = otlploghttp.New(ctx, opts...)
	default:
		exp, err = otlp.NewLogExporter(ctx, otlp.WithEndpoint(addr), otlp.WithInsecure())
	}
	if err != nil {
		return program{}, err
	}
	var processor sdklog.Processor
	if setup == holdfast {
		processor = otlp.NewLogProcessor(exp.(*otlp.LogExporter))
	} else {
		processor = sdklog.NewBatchProcessor(exp, batching...)
	}
	provider := sdklog.NewLoggerProvider(sdklog.WithProcessor(processor))
	logger := provider.Logger("shop")
	return program{func(n int) {
		var r log.Record
		r.SetSeverity(log.SeverityInfo)
		r.SetBody(attribute.StringValue("the order was paid and is ready to ship"))
		r.AddAttributes(append(load.Attributes(n)[:4], attribute.Int("n", n))...)
		logger.Emit(context.Background(), r)
	}, provider.Shutdown}, nil
}

func recordsIn(req otlptest.Request) (items []item) {
	for _, rl := range req.Logs.ResourceLogs().All() {
		for _, sl := range rl.ScopeLogs().All() {
			for _, r := range sl.LogRecords().All() {
				if n, ok := r.Attributes().Get("n"); ok {
					items = append(items, item{uint64(n.Int()), n.Int()%markEvery == 0})
				}
			}
		}
	}
	return items
}
