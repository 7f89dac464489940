package otlp

import (
	"context"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/transport/otlp/internal/batcher"
	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
	"github.com/holdfast/holdfast/transport/otlp/internal/selftrace"
)

// NewSpanProcessor returns a batch span processor for exp. Unlike the SDK's:
//
//   - It does not wait for each response, so a slow backend cannot fill its queue.
//   - Its ForceFlush waits for the exporter's backlog too.
//   - Spans that it holds or drops are in the exporter's [Stats].
//
// It takes the SDK's options and OTEL_BSP_* variables, of which the export
// timeout has no effect. Its queue holds 16,384 spans unless they say otherwise.
func NewSpanProcessor(exp *TraceExporter, opts ...sdktrace.BatchSpanProcessorOption) sdktrace.SpanProcessor {
	return spanProcessor{batcher.New(batcher.SpanSettings(opts), exp.pipeline, *exp.source, exp.encode)}
}

type spanProcessor struct {
	batcher *batcher.Batcher[sdktrace.ReadOnlySpan]
}

func (spanProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) {}

func (p spanProcessor) OnEnd(s sdktrace.ReadOnlySpan) {
	id := s.SpanContext()
	if !id.IsSampled() {
		return
	}
	switch scope := s.InstrumentationScope(); selftrace.KindOf(s, id.TraceID(), &scope) {
	case selftrace.User:
		p.batcher.Add(s)
	case selftrace.Own:
		p.batcher.AddOwn(s)
	}
}

func (p spanProcessor) ForceFlush(ctx context.Context) error { return p.batcher.Flush(ctx) }
func (p spanProcessor) Shutdown(ctx context.Context) error   { return p.batcher.Shutdown(ctx) }

// NewLogProcessor returns a batch log processor for exp. Unlike the SDK's:
//
//   - It does not wait for each response, so a slow backend cannot fill its queue.
//   - With a spool, its Shutdown does not wait out an outage, and returns nil.
//   - Records that it holds or drops are in the exporter's [Stats].
//
// It takes the SDK's options and OTEL_BLRP_* variables, of which the export
// timeout has no effect. Its queue holds 16,384 records unless they say otherwise.
func NewLogProcessor(exp *LogExporter, opts ...sdklog.BatchProcessorOption) sdklog.Processor {
	return logProcessor{batcher.New(batcher.LogSettings(opts), exp.pipeline, *exp.source, encode.LogRecords)}
}

type logProcessor struct {
	batcher *batcher.Batcher[sdklog.Record]
}

func (logProcessor) Enabled(context.Context, sdklog.EnabledParameters) bool { return true }

func (p logProcessor) OnEmit(_ context.Context, r *sdklog.Record) error {
	p.batcher.Add(r.Clone()) // the processors after this one may change r
	return nil
}

func (p logProcessor) ForceFlush(ctx context.Context) error { return p.batcher.Flush(ctx) }
func (p logProcessor) Shutdown(ctx context.Context) error   { return p.batcher.Shutdown(ctx) }
