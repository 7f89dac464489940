package encode

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
)

// LogRecords encodes an ExportLogsServiceRequest.
func LogRecords(records []sdklog.Record) Payload {
	batch := NewBatch()
	for i := range records {
		scope := records[i].InstrumentationScope()
		into := batch.next(records[i].Resource(), &scope)
		into.body = appendLogRecord(into.body, &records[i])
	}
	return batch.Finish()
}

// LogRecord encodes one record.
func LogRecord(r *sdklog.Record) *Item {
	item := items.Get().(*Item)
	*item = Item{r.Resource(), r.InstrumentationScope(), false, r.Severity() >= log.SeverityError, appendLogRecord(item.data[:0], r)}
	return item
}

func appendLogRecord(b []byte, r *sdklog.Record) []byte {
	b, mark := beginItem(b)
	b = appendTime(b, 1, r.Timestamp())
	// The API numbers the severities as OTLP does.
	if severity := r.Severity(); severity <= log.SeverityFatal4 {
		b = appendCount(b, 2, int(severity))
	}
	b = appendString(b, 3, r.SeverityText())
	body := r.Body()
	b = appendValue(b, 5, &body)
	r.WalkAttributes(func(attr attribute.KeyValue) bool {
		b = appendAttribute(b, 6, &attr)
		return true
	})
	b = appendCount(b, 7, r.DroppedAttributes())
	if flags := r.TraceFlags(); flags != 0 {
		b = appendFixed32(b, 8, uint32(flags))
	}
	if id := r.TraceID(); id.IsValid() {
		b = appendRaw(b, 9, id[:])
	}
	if id := r.SpanID(); id.IsValid() {
		b = appendRaw(b, 10, id[:])
	}
	b = appendTime(b, 11, r.ObservedTimestamp())
	return endItem(appendString(b, 12, r.EventName()), mark)
}
