// Package selftrace recognizes the spans that exporting itself causes.
// Exporting them must cause no more, or an idle program would never fall
// silent.
package selftrace

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/telemetry"
)

// Kind says what caused a span.
type Kind uint8

const (
	// User is anything but exporting.
	User Kind = iota
	// Own is exporting the user's data.
	Own
	// Withheld is a span that is not exported. An instrumented client's span for a
	// request of nothing but Own spans is always one.
	Withheld
)

// These begin the ids of the traces that this process's requests run in.
var ownPrefix, echoPrefix = rand.Uint64() | 1, rand.Uint64() | 1

// Request returns the context for an export request. Most samplers drop the
// spans that an instrumented client starts in it, since the parent is not
// sampled. Those that are kept inherit a trace id that KindOf knows.
func Request(ctx context.Context, ownOnly bool) context.Context {
	prefix := ownPrefix
	if ownOnly {
		prefix = echoPrefix
	}
	var config trace.SpanContextConfig
	binary.BigEndian.PutUint64(config.TraceID[:8], prefix)
	binary.BigEndian.PutUint64(config.TraceID[8:], rand.Uint64())
	binary.BigEndian.PutUint64(config.SpanID[:], rand.Uint64()|1)
	return trace.ContextWithSpanContext(ctx, trace.NewSpanContext(config))
}

// A Filter says which of the spans that exporting causes are exported.
type Filter struct {
	// SendRoutine also exports the spans of exports that succeeded at once. In a quiet
	// program they would outnumber its own.
	SendRoutine bool
}

// KindOf tells what caused s. The caller passes the span's
// trace id and scope because it has them at hand, and they are slow to copy.
func (f Filter) KindOf(s sdktrace.ReadOnlySpan, id trace.TraceID, scope *instrumentation.Scope) Kind {
	return f.Classify(id, scope.Name, func(want attribute.KeyValue) bool { return slices.Contains(s.Attributes(), want) })
}

// Classify is KindOf for a span in any form. It may ask whether the span has a
// string or boolean attribute.
func (f Filter) Classify(id trace.TraceID, scopeName string, has func(attribute.KeyValue) bool) Kind {
	switch prefix := binary.BigEndian.Uint64(id[:8]); {
	case prefix == echoPrefix:
		return Withheld
	case prefix == ownPrefix:
		return Own
	case scopeName != telemetry.ScopeName || !has(byExporter):
		return User
	case !f.SendRoutine && has(routine):
		return Withheld
	}
	return Own
}

var (
	byExporter = telemetry.ComponentKey.String(string(telemetry.ComponentExporter))
	routine    = telemetry.RoutineKey.Bool(true)
)
