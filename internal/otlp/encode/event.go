package encode

import (
	"crypto/rand"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/telemetry"
)

// An Event is a failure that the exporter itself tells the backend of.
type Event struct {
	Name, Message string
	// A span lasts from Start to End. A log record has the time At.
	Start, End, At time.Time
	Attributes     []attribute.KeyValue
}

// Events returns a request of traces or logs with an item for each event. The
// resource is one that FirstResource returned, or nil for the SDK's default.
func (s *Signal) Events(res []byte, events []Event) []byte {
	b, byResource := Begin(nil, 1)
	if res == nil {
		b = appendResource(b, resource.Default())
	} else {
		b = appendRaw(b, 1, res)
	}
	b, byScope := Begin(b, 2)
	b = appendScope(b, &instrumentation.Scope{Name: telemetry.ScopeName})
	for i := range events {
		var item int
		b, item = Begin(b, 2)
		if s == Logs {
			b = events[i].appendAsLogRecord(b, log.SeverityError)
		} else {
			b = events[i].appendAsSpan(b)
		}
		b = End(b, item)
	}
	return End(End(b, byScope), byResource)
}

func appendRandomIdentity(b []byte) []byte {
	var id trace.SpanContextConfig
	_, _ = rand.Read(id.TraceID[:]) // it never fails
	_, _ = rand.Read(id.SpanID[:])
	return appendIdentity(b, new(trace.NewSpanContext(id)))
}

func (e *Event) appendAsSpan(b []byte) []byte {
	b = appendString(appendRandomIdentity(b), 5, e.Name)
	b = appendCount(b, 6, int(trace.SpanKindInternal))
	b = appendTime(appendTime(b, 7, e.Start), 8, e.End)
	b = appendAttributes(b, 9, e.Attributes)
	return appendStatus(b, sdktrace.Status{Code: codes.Error, Description: e.Message})
}

// LogRecord returns the event as a log record of the same resource as another item.
func (e *Event) LogRecord(of *Origin, severity log.Severity) Part {
	b, mark := Begin(nil, 2)
	origin := &Origin{of.Resource, appendScope(nil, &instrumentation.Scope{Name: telemetry.ScopeName})}
	return Part{origin, End(e.appendAsLogRecord(b, severity), mark)}
}

func (e *Event) appendAsLogRecord(b []byte, severity log.Severity) []byte {
	b = appendTime(b, 1, e.At)
	b = appendString(appendCount(b, 2, int(severity)), 3, severity.String())
	// Many backends show and search only the body.
	b = appendValue(b, 5, new(attribute.MapValue(attribute.String("event", e.Name), attribute.String("message", e.Message))))
	b = appendAttributes(b, 6, e.Attributes)
	return appendString(appendTime(b, 11, e.At), 12, e.Name)
}

// FirstResource returns the first Resource message in a request, as a part of
// it, or nil.
func FirstResource(request []byte) []byte {
	return firstField(firstField(request))
}

// firstField returns the content of the field with the number 1, or nil.
func firstField(message []byte) []byte {
	for f := range Fields(message) {
		if f.Number == 1 {
			return f.Bytes
		}
	}
	return nil
}
