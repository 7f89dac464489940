package otlp

import (
	"context"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
	"github.com/holdfast/holdfast/internal/otlp/unfinished"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// TraceExporter is a [sdktrace.SpanExporter]. It is safe for concurrent use.
// Give it to [NewSpanProcessor].
type TraceExporter struct {
	baseExporter
	source *record.Source
	filter selftrace.Filter
	open   *unfinished.Table
}

var _ sdktrace.SpanExporter = (*TraceExporter)(nil)

// NewTraceExporter returns an exporter of spans. It does not connect or wait,
// and so makes no use of ctx. It fails only on an option or on TLS settings
// that cannot be used.
func NewTraceExporter(_ context.Context, opts ...Option) (*TraceExporter, error) {
	p, s, err := exporter.New(encode.Traces, opts)
	if err != nil {
		return nil, err
	}
	return &TraceExporter{baseExporter{p}, &s.Source, s.Spans, unfinished.NewTable(s.Spans, p.Warn)}, nil
}

// Status returns the exporter's state, queue, forecast and losses. It implements
// [telemetry.Reporter].
func (e *TraceExporter) Status() telemetry.Status {
	status := e.baseExporter.Status()
	status.UntrackedSpans = e.open.LeftOut()
	return status
}

// ExportSpans sends spans, or queues them. Nil means that they are delivered
// or queued.
func (e *TraceExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	program, own := encode.Spans(spans, e.filter)
	err := e.pipeline.Export(ctx, program)
	e.pipeline.ExportOwn(own)
	return err
}
