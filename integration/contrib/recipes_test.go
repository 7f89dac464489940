package contrib_test

import (
	"context"
	"errors"
	"os"

	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/contrib/otelconf"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
)

// This file holds the recipes that docs/guides/migrating.md shows. autoexport skips its
// fallback when a variable says "otlp", so they call it only for the other exporters.
// OTEL_METRICS_PRODUCERS does not apply to a reader of your own: use sdkmetric.WithProducer.

func wantsOTLP(variable string) bool {
	name := os.Getenv(variable)
	return name == "" || name == "otlp"
}

func newSpanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	if !wantsOTLP("OTEL_TRACES_EXPORTER") {
		return autoexport.NewSpanExporter(ctx)
	}
	return otlp.NewTraceExporter(ctx, otlpgrpc.WithProtocolFromEnv())
}

func newLogExporter(ctx context.Context) (sdklog.Exporter, error) {
	if !wantsOTLP("OTEL_LOGS_EXPORTER") {
		return autoexport.NewLogExporter(ctx)
	}
	return otlp.NewLogExporter(ctx, otlpgrpc.WithProtocolFromEnv())
}

func newMetricReader(ctx context.Context) (sdkmetric.Reader, error) {
	if !wantsOTLP("OTEL_METRICS_EXPORTER") {
		return autoexport.NewMetricReader(ctx)
	}
	exp, err := otlp.NewMetricExporter(ctx, otlpgrpc.WithProtocolFromEnv())
	if err != nil {
		return nil, err
	}
	return sdkmetric.NewPeriodicReader(exp), nil
}

func newSDK(ctx context.Context) (otelconf.SDK, error) {
	traces, err1 := otlp.NewTraceExporter(ctx, otlpgrpc.WithProtocolFromEnv())
	metrics, err2 := otlp.NewMetricExporter(ctx, otlpgrpc.WithProtocolFromEnv())
	logs, err3 := otlp.NewLogExporter(ctx, otlpgrpc.WithProtocolFromEnv())
	if err := errors.Join(err1, err2, err3); err != nil {
		return otelconf.SDK{}, err
	}
	return otelconf.NewSDK(
		otelconf.WithTracerProviderOptions(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(traces))),
		otelconf.WithMeterProviderOptions(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics))),
		otelconf.WithLoggerProviderOptions(sdklog.WithProcessor(otlp.NewLogProcessor(logs))))
}
