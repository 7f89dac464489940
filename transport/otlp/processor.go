package otlp

import (
	"context"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/otlp/batcher"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
	"github.com/holdfast/holdfast/internal/record"
)

// NewSpanProcessor returns a batch span processor for exp. Unlike the SDK's:
//
//   - It does not wait for each response, so a slow backend cannot fill its queue.
//   - Its ForceFlush waits for the baseExporter's backlog too.
//   - Spans that it holds or drops are in the baseExporter's [Stats].
//   - It encodes a span as the span ends, and keeps only the bytes. For an
//     exporter from package official it keeps the spans, as the SDK's does.
//
// It takes the SDK's options and OTEL_BSP_* variables, of which the export
// timeout has no effect. Its queue holds 16,384 spans unless they say otherwise.
func NewSpanProcessor(exp *TraceExporter, opts ...sdktrace.BatchSpanProcessorOption) sdktrace.SpanProcessor {
	settings := batcher.SpanSettings(opts)
	if exp.encode != nil {
		return keepingSpanProcessor{newProcessor(settings, exp.baseExporter, exp.source, batcher.Kept(exp.encode))}
	}
	return spanProcessor{newProcessor(settings, exp.baseExporter, exp.source, batcher.Encoded)}
}

// A spanProcessor encodes each span as it ends.
type spanProcessor struct{ processor[*encode.Item] }

func (spanProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) {}

func (p spanProcessor) OnEnd(s sdktrace.ReadOnlySpan) {
	id := s.SpanContext()
	if !id.IsSampled() {
		return
	}
	if item := encode.Span(s, &id); item != nil {
		p.add(item, item.Own())
		item.Release()
	}
}

// A keepingSpanProcessor keeps the spans for an encoder that takes whole batches.
type keepingSpanProcessor struct {
	processor[sdktrace.ReadOnlySpan]
}

func (keepingSpanProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) {}

func (p keepingSpanProcessor) OnEnd(s sdktrace.ReadOnlySpan) {
	id, scope := s.SpanContext(), s.InstrumentationScope()
	if kind := selftrace.KindOf(s, id.TraceID(), &scope); id.IsSampled() && kind != selftrace.Echo {
		p.add(s, kind == selftrace.Own)
	}
}

// NewLogProcessor returns a batch log processor for exp. Unlike the SDK's:
//
//   - It does not wait for each response, so a slow backend cannot fill its queue.
//   - With a spool, its Shutdown does not wait out an outage, and returns nil.
//   - Records that it holds or drops are in the baseExporter's [Stats].
//
// It takes the SDK's options and OTEL_BLRP_* variables, of which the export
// timeout has no effect. Its queue holds 16,384 records unless they say otherwise.
func NewLogProcessor(exp *LogExporter, opts ...sdklog.BatchProcessorOption) sdklog.Processor {
	return logProcessor{newProcessor(batcher.LogSettings(opts), exp.baseExporter, exp.source, batcher.Encoded)}
}

type logProcessor struct{ processor[*encode.Item] }

func (logProcessor) Enabled(context.Context, sdklog.EnabledParameters) bool { return true }

func (p logProcessor) OnEmit(_ context.Context, r *sdklog.Record) error {
	item := encode.LogRecord(r)
	p.batcher.Add(item)
	item.Release()
	return nil
}

// processor is what the processors share.
type processor[T any] struct{ batcher *batcher.Batcher[T] }

func newProcessor[T any](s batcher.Settings, e baseExporter, source *record.Source, newDraft func() batcher.Draft[T]) processor[T] {
	return processor[T]{batcher.New(s, e.pipeline, *source, newDraft)}
}

func (p processor[T]) add(item T, own bool) {
	if own {
		p.batcher.AddOwn(item)
	} else {
		p.batcher.Add(item)
	}
}

func (p processor[T]) ForceFlush(ctx context.Context) error { return p.batcher.Flush(ctx) }
func (p processor[T]) Shutdown(ctx context.Context) error   { return p.batcher.Shutdown(ctx) }
