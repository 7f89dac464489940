// Package own recognizes the spans that exporting itself causes. Exporting
// them must cause no more, or an idle program would never fall silent.
package own

import (
	"context"
	"encoding/binary"
	"math/rand/v2"

	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/telemetry"
)

// tracePrefix begins the id of every trace that this process's export requests
// run in.
var tracePrefix = rand.Uint64() | 1

// Request returns the context for an export request. Most samplers drop the
// spans that an instrumented client starts in it, since the parent is not
// sampled. Those that are kept inherit a trace id that Span knows.
func Request(ctx context.Context) context.Context {
	var config trace.SpanContextConfig
	binary.BigEndian.PutUint64(config.TraceID[:8], tracePrefix)
	binary.BigEndian.PutUint64(config.TraceID[8:], rand.Uint64())
	binary.BigEndian.PutUint64(config.SpanID[:], rand.Uint64()|1)
	return trace.ContextWithSpanContext(ctx, trace.NewSpanContext(config))
}

// Span reports whether an exporter caused s. The caller passes the span's
// trace id and scope because it has them at hand, and they are slow to copy.
func Span(s sdktrace.ReadOnlySpan, id trace.TraceID, scope *instrumentation.Scope) bool {
	if binary.BigEndian.Uint64(id[:8]) == tracePrefix {
		return true
	}
	if scope.Name != telemetry.ScopeName {
		return false
	}
	for _, attr := range s.Attributes() {
		if attr.Key == telemetry.ComponentKey {
			return attr.Value.AsString() == string(telemetry.ComponentExporter)
		}
	}
	return false
}
