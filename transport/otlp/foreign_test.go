package otlp_test

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

type countingLogExporter struct{ records int }

func (e *countingLogExporter) Export(_ context.Context, records []sdklog.Record) error {
	e.records += len(records)
	return nil
}
func (*countingLogExporter) ForceFlush(context.Context) error { return nil }
func (*countingLogExporter) Shutdown(context.Context) error   { return nil }

func TestTheProcessorsTakeOtherExportersToo(t *testing.T) {
	spans := tracetest.NewInMemoryExporter()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(spans)))
	_, span := tracers.Tracer("shop").Start(t.Context(), "checkout")
	span.End()
	check.NoError(t, tracers.ForceFlush(t.Context()))
	check.Equal(t, "spans", len(spans.GetSpans()), 1)
	check.NoError(t, tracers.Shutdown(t.Context()))

	logs := new(countingLogExporter)
	loggers := sdklog.NewLoggerProvider(sdklog.WithProcessor(otlp.NewLogProcessor(logs)))
	loggers.Logger("shop").Emit(t.Context(), log.Record{})
	check.NoError(t, loggers.Shutdown(t.Context()))
	check.Equal(t, "records", logs.records, 1)
}
