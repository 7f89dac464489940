package encode

import (
	"encoding/binary"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/otlp/selftrace"
)

// Spans encodes an ExportTraceServiceRequest of the program's spans, and one of
// those that exporters caused.
func Spans(spans []sdktrace.ReadOnlySpan, filter selftrace.Filter) (program, own Payload) {
	batch := NewBatch()
	var ownBatch *Batch
	for _, span := range spans {
		if span == nil {
			continue
		}
		id, scope, to := span.SpanContext(), span.InstrumentationScope(), batch
		switch filter.KindOf(span, id.TraceID(), &scope) {
		case selftrace.Withheld:
			continue
		case selftrace.Own:
			if ownBatch == nil {
				ownBatch = NewBatch()
			}
			to = ownBatch
		}
		into := to.next(span.Resource(), &scope)
		into.body, _ = appendSpan(into.body, span, &id)
	}
	if ownBatch != nil {
		own = ownBatch.Finish()
		own.Own = true
	}
	return batch.Finish(), own
}

// Span encodes one span, whose context is id. It returns nil for a span that is
// withheld.
func Span(span sdktrace.ReadOnlySpan, id *trace.SpanContext, filter selftrace.Filter) *Item {
	scope := span.InstrumentationScope()
	kind := filter.KindOf(span, id.TraceID(), &scope)
	if kind == selftrace.Withheld {
		return nil
	}
	item := items.Get().(*Item)
	item.resource, item.scope, item.own = span.Resource(), scope, kind == selftrace.Own
	item.data, item.failed = appendSpan(item.data[:0], span, id)
	return item
}

// appendSpan also reports whether span has ended in an error or a panic. The SDK records the
// latter as the last event, and sets no status.
func appendSpan(b []byte, span sdktrace.ReadOnlySpan, id *trace.SpanContext) (_ []byte, failed bool) {
	b, mark := beginItem(b)
	b = appendIdentity(b, id)
	parent := span.Parent()
	if parentID := parent.SpanID(); parentID.IsValid() {
		b = appendRaw(b, 4, parentID[:])
	}
	b = appendString(b, 5, span.Name())
	// The API numbers the kinds as OTLP does.
	if kind := span.SpanKind(); kind <= trace.SpanKindConsumer {
		b = appendCount(b, 6, int(kind))
	}
	b = appendTime(b, 7, span.StartTime())
	b = appendTime(b, 8, span.EndTime())
	b = appendAttributes(b, 9, span.Attributes())
	b = appendCount(b, 10, span.DroppedAttributes())
	events := span.Events()
	for i := range events {
		b = appendEvent(b, &events[i])
	}
	b = appendCount(b, 12, span.DroppedEvents())
	links := span.Links()
	for i := range links {
		b = appendLink(b, &links[i])
	}
	b = appendCount(b, 14, span.DroppedLinks())
	status := span.Status()
	b = appendStatus(b, status)
	b = binary.AppendUvarint(b, protowire.EncodeTag(16, protowire.Fixed32Type))
	b = binary.LittleEndian.AppendUint32(b, spanFlags(id.TraceFlags(), parent.IsRemote()))
	return endItem(b, mark), status.Code == codes.Error || len(events) > 0 && events[len(events)-1].Name == semconv.ExceptionEventName
}

// appendIdentity writes the fields that begin both a span and a link.
func appendIdentity(b []byte, id *trace.SpanContext) []byte {
	traceID, spanID := id.TraceID(), id.SpanID()
	b = appendRaw(b, 1, traceID[:])
	b = appendRaw(b, 2, spanID[:])
	if state := id.TraceState(); state.Len() > 0 {
		b = appendString(b, 3, state.String())
	}
	return b
}

func spanFlags(flags trace.TraceFlags, remote bool) uint32 {
	const knowsIfRemote, isRemote = 0x100, 0x200
	if remote {
		return uint32(flags) | knowsIfRemote | isRemote
	}
	return uint32(flags) | knowsIfRemote
}

func appendEvent(b []byte, event *sdktrace.Event) []byte {
	b, mark := Begin(b, 11)
	b = appendTime(b, 1, event.Time)
	b = appendString(b, 2, event.Name)
	b = appendAttributes(b, 3, event.Attributes)
	return End(appendCount(b, 4, event.DroppedAttributeCount), mark)
}

func appendLink(b []byte, link *sdktrace.Link) []byte {
	b, mark := Begin(b, 13)
	b = appendIdentity(b, &link.SpanContext)
	b = appendAttributes(b, 4, link.Attributes)
	b = appendCount(b, 5, link.DroppedAttributeCount)
	return End(appendFixed32(b, 6, spanFlags(link.SpanContext.TraceFlags(), link.SpanContext.IsRemote())), mark)
}

func appendStatus(b []byte, status sdktrace.Status) []byte {
	b, mark := Begin(b, 15)
	b = appendString(b, 2, status.Description)
	// The API and OTLP number these two the other way round.
	switch status.Code {
	case codes.Ok:
		b = appendCount(b, 3, 1)
	case codes.Error:
		b = appendCount(b, 3, 2)
	}
	return End(b, mark)
}
