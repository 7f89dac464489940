package main

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const shutdownTimeout = 10 * time.Second

// A pipeline is a tracer provider that exports to a collector of its own.
type pipeline struct {
	name      string
	provider  *sdktrace.TracerProvider
	collector *otlptest.Collector
}

func newOfficial(ctx context.Context, c *otlptest.Collector) (*pipeline, error) {
	exp, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpoint(c.Addr()), otlptracehttp.WithInsecure())
	if err != nil {
		return nil, err
	}
	return &pipeline{"official", sdktrace.NewTracerProvider(sdktrace.WithBatcher(exp)), c}, nil
}

// newHoldfast makes its provider the global one, so that all that holdfast
// records in this program reaches rec.
func newHoldfast(ctx context.Context, c *otlptest.Collector, rec *view.Recorder) (*pipeline, error) {
	exp, err := otlp.NewTraceExporter(ctx, otlp.WithEndpoint(c.Addr()), otlp.WithInsecure())
	if err != nil {
		return nil, err
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(exp)),
		sdktrace.WithSpanProcessor(rec),
	)
	otel.SetTracerProvider(provider)
	rec.Watch(exp)
	return &pipeline{"holdfast", provider, c}, nil
}

// shutdown sends what is left, unless ctx has ended. Calling it again does nothing.
func (p *pipeline) shutdown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	return p.provider.Shutdown(ctx)
}

// received counts the load's spans that the collector accepted. Repeats and
// holdfast's own spans do not count.
func (p *pipeline) received() int {
	seen := make(map[pcommon.SpanID]bool)
	for _, req := range p.collector.Requests() {
		if !req.Accepted {
			continue
		}
		for _, resource := range req.Traces.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				if scope.Scope().Name() != loadScope {
					continue
				}
				for _, span := range scope.Spans().All() {
					seen[span.SpanID()] = true
				}
			}
		}
	}
	return len(seen)
}
