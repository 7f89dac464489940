package otlp

import (
	"context"
	"errors"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/unfinished"
)

var errNoSpanProcessor = errors.New("holdfast: NewUnfinishedSpanProcessor does nothing unless its exporter is a *TraceExporter that NewSpanProcessor was given too")

// NewUnfinishedSpanProcessor returns a processor that sends the spans which never end: at
// Shutdown and, with a spool, after a crash. Each arrives once, under its own ID, with
// [telemetry.UnfinishedKey]. After a crash it has an error status, and the attributes that
// it had at most a second before. Register it after [NewSpanProcessor] of the same exporter.
//
// It reads spans as they are, and so bypasses any processor that you have wrapped around
// NewSpanProcessor to redact or drop them in OnEnd. Do not use it with one that must see
// every span.
//
// It tracks the latest 10,000 open spans, and counts the others in the exporter's Status.
func NewUnfinishedSpanProcessor(exp sdktrace.SpanExporter) sdktrace.SpanProcessor {
	p := new(unfinishedProcessor)
	if e, ok := exp.(*TraceExporter); ok {
		p.open = e.open
	} else {
		p.open = new(unfinished.Table)
	}
	return p
}

// An unfinishedProcessor only fills the table. The exporter's span processor sends what is
// in it, because only that knows when a span can no longer arrive finished.
type unfinishedProcessor struct {
	open     *unfinished.Table
	reported atomic.Bool
}

func (p *unfinishedProcessor) OnStart(_ context.Context, s sdktrace.ReadWriteSpan) {
	if id := s.SpanContext(); id.IsSampled() && !p.open.Add(encode.KeyOf(&id), s) && !p.reported.Swap(true) {
		otel.Handle(errNoSpanProcessor)
	}
}

func (p *unfinishedProcessor) OnEnd(s sdktrace.ReadOnlySpan) {
	if id := s.SpanContext(); id.IsSampled() {
		p.open.Forget(encode.KeyOf(&id))
	}
}

func (*unfinishedProcessor) ForceFlush(context.Context) error { return nil }
func (*unfinishedProcessor) Shutdown(context.Context) error   { return nil }
