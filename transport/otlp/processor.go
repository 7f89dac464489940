package otlp

import (
	"context"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/otlp/batcher"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
)

// NewSpanProcessor returns a batch span processor for exp. Unlike the SDK's:
//
//   - It does not wait for each response, so a slow backend cannot fill its queue.
//   - Its ForceFlush waits for the exporter's backlog too.
//   - Spans that it holds or drops are in the exporter's [Stats].
//   - It encodes a span as the span ends, and keeps only the bytes.
//   - With a spool, the spans that it holds survive a crash, once they are 10 ms old. End
//     waits up to 20 ms for the disk if its span has failed, and that survives at once.
//
// It takes the SDK's options and OTEL_BSP_* variables, of which the export
// timeout has no effect. Its queue holds 16,384 spans unless they say otherwise, and
// the batch timeout runs from a batch's first span.
//
// If exp is anything but a [*TraceExporter], such as one that contrib's autoexport chose
// or a wrapper, the result is the SDK's batch processor.
func NewSpanProcessor(exp sdktrace.SpanExporter, opts ...sdktrace.BatchSpanProcessorOption) sdktrace.SpanProcessor {
	e, ok := exp.(*TraceExporter)
	if !ok {
		return sdktrace.NewBatchSpanProcessor(exp, opts...)
	}
	return spanProcessor{processor{batcher.New(batcher.SpanSettings(opts), e.pipeline, *e.source, e.open)}, e.filter}
}

// A spanProcessor encodes each span as it ends.
type spanProcessor struct {
	processor
	filter selftrace.Filter
}

func (spanProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) {}

func (p spanProcessor) OnEnd(s sdktrace.ReadOnlySpan) {
	id := s.SpanContext()
	if !id.IsSampled() {
		return
	}
	if item := encode.Span(s, &id, p.filter); item != nil {
		p.batcher.AddSpan(item, encode.KeyOf(&id))
		item.Release()
	}
}

// NewLogProcessor returns a batch log processor for exp. Unlike the SDK's:
//
//   - It does not wait for each response, so a slow backend cannot fill its queue.
//   - Its Shutdown returns nil when what it could not send is in a spool.
//   - Records that it holds or drops are in the exporter's [Stats].
//   - With a spool, the records that it holds survive a crash. For up to 1,000 a second,
//     Emit waits for the disk, at most 20 ms. The others survive once they are 10 ms old.
//
// It takes the SDK's options and OTEL_BLRP_* variables, of which the export
// timeout has no effect. Its queue holds 16,384 records unless they say otherwise.
//
// If exp is anything but a [*LogExporter], the result is the SDK's batch processor.
func NewLogProcessor(exp sdklog.Exporter, opts ...sdklog.BatchProcessorOption) sdklog.Processor {
	e, ok := exp.(*LogExporter)
	if !ok {
		return sdklog.NewBatchProcessor(exp, opts...)
	}
	return logProcessor{processor{batcher.New(batcher.LogSettings(opts), e.pipeline, *e.source, nil)}}
}

type logProcessor struct{ processor }

func (logProcessor) Enabled(context.Context, sdklog.EnabledParameters) bool { return true }

func (p logProcessor) OnEmit(_ context.Context, r *sdklog.Record) error {
	item := encode.LogRecord(r)
	p.batcher.AddLogRecord(item)
	item.Release()
	return nil
}

// processor is what the processors share.
type processor struct{ batcher *batcher.Batcher }

func (p processor) ForceFlush(ctx context.Context) error { return p.batcher.Flush(ctx) }
func (p processor) Shutdown(ctx context.Context) error   { return p.batcher.Shutdown(ctx) }
