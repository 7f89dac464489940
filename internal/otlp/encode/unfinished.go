package encode

import (
	"time"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/telemetry"
)

// A SpanKey is a span's trace ID and span ID.
type SpanKey [24]byte

// KeyOf returns the key of the span with that context.
func KeyOf(id *trace.SpanContext) (key SpanKey) {
	*(*trace.TraceID)(key[:16]), *(*trace.SpanID)(key[16:]) = id.TraceID(), id.SpanID()
	return key
}

// KeyIn returns the key in the bytes of an Item that is a span. They begin with the two
// IDs, each after a tag and a length.
func KeyIn(item []byte) (key SpanKey) {
	if span := content(item); len(span) >= 2+16+2+8 {
		copy(key[:16], span[2:])
		copy(key[16:], span[2+16+2:])
	}
	return key
}

// content returns an item without its tag and length, or nil if it is malformed.
func content(item []byte) []byte {
	body, _ := protowire.ConsumeBytes(item[min(1, len(item)):])
	return body
}

// Unfinished returns the bytes of an open span, marked as unfinished and with that end.
// If failure is not empty, it becomes the span's error, unless that has one.
func Unfinished(item []byte, end time.Time, failure string) []byte {
	const startField, endField, statusField = 7, 8, 15
	b, mark := beginItem(nil)
	for f := range Fields(content(item)) {
		switch {
		case f.Number == endField:
			continue
		case f.Number == startField && f.Type == protowire.Fixed64Type:
			nanos, _ := protowire.ConsumeFixed64(f.Whole[1:])
			if start := time.Unix(0, int64(nanos)); end.Before(start) {
				end = start
			}
		case f.Number == statusField && failure != "" && !isError(f.Bytes):
			b = appendStatus(b, sdktrace.Status{Code: codes.Error, Description: failure})
			continue
		}
		b = append(b, f.Whole...)
	}
	b = appendAttribute(appendTime(b, endField, end), 9, new(telemetry.UnfinishedKey.Bool(true)))
	return endItem(b, mark)
}

// Unfinish applies Unfinished to a span, which keeps its status.
func (item *Item) Unfinish(end time.Time) { item.data = Unfinished(item.data, end, "") }

func isError(status []byte) bool {
	for f := range Fields(status) {
		if f.Number == 3 {
			return f.Varint == 2
		}
	}
	return false
}
