package holdfast

import (
	"context"
	"errors"
	"os"
	"slices"

	"go.opentelemetry.io/otel/exporters/stdout/stdoutlog"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
)

// exporters has those that the variables ask for. The others are nil.
type exporters struct {
	traces  *otlp.TraceExporter
	metrics *otlp.MetricExporter
	logs    *otlp.LogExporter
	// logPipeline is that of logs.
	logPipeline *delivery.Pipeline

	consoleTraces  sdktrace.SpanExporter
	consoleMetrics sdkmetric.Exporter
	consoleLogs    sdklog.Exporter
}

// openExporters leaves none running if one fails.
func openExporters(ctx context.Context, service string, given []otlp.Option) (*exporters, error) {
	reported := map[string]bool{}
	opts := slices.Concat([]otlp.Option{otlpgrpc.WithProtocolFromEnv(), func(s *config.Settings) {
		s.AllSignals, s.Protocol.Automatic, s.Reported, s.Owner.Service = true, true, reported, service
	}}, given)

	var (
		e      exporters
		opened steps
		err    error
	)
	// wanted also stops at the first failure, which the others would only repeat.
	wanted := func(want bool) bool { return want && err == nil }
	traces, metrics, logs := exportersFromEnv("TRACES"), exportersFromEnv("METRICS"), exportersFromEnv("LOGS")
	// The console's exporters hold nothing that needs a shutdown.
	if wanted(traces.console) {
		e.consoleTraces, err = stdouttrace.New(stdouttrace.WithWriter(os.Stdout))
	}
	if wanted(metrics.console) {
		e.consoleMetrics, err = stdoutmetric.New(stdoutmetric.WithWriter(os.Stdout))
	}
	if wanted(logs.console) {
		e.consoleLogs, err = stdoutlog.New(stdoutlog.WithWriter(os.Stdout))
	}
	if wanted(traces.otlp) {
		e.traces, err = open(ctx, otlp.NewTraceExporter, opts, &opened)
	}
	if wanted(metrics.otlp) {
		e.metrics, err = open(ctx, otlp.NewMetricExporter, opts, &opened)
	}
	if wanted(logs.otlp) {
		keepPipeline := func(s *config.Settings) { s.Opened = func(p *delivery.Pipeline) { e.logPipeline = p } }
		e.logs, err = open(ctx, otlp.NewLogExporter, append(opts, keepPipeline), &opened)
	}
	if err != nil {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		return nil, errors.Join(err, opened.run(ended))
	}
	return &e, nil
}

type stopper interface{ Shutdown(context.Context) error }

// open calls a constructor, and adds the exporter's Shutdown to opened.
func open[E stopper](ctx context.Context, construct func(context.Context, ...otlp.Option) (E, error), opts []otlp.Option, opened *steps) (E, error) {
	exp, err := construct(ctx, opts...)
	if err == nil {
		*opened = append(*opened, exp.Shutdown)
	}
	return exp, err
}
