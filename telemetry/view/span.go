package view

import (
	"cmp"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/telemetry"
)

const errorTypeKey = semconv.ErrorTypeKey

// millis is a length of time, or an instant since the Unix epoch, in
// milliseconds. The zero instant means none.
type millis float64

const (
	second millis = 1000
	minute        = 60 * second
	hour          = 60 * minute
)

func instant(t time.Time) millis {
	if t.IsZero() {
		return 0
	}
	return millis(t.UnixMicro()) / 1000
}

func length(d time.Duration) millis { return millis(d) / millis(time.Millisecond) }

func (m millis) time() time.Time { return time.UnixMicro(int64(m * 1000)) }

// span is what calls, attempts and transitions have in common.
type span struct {
	SpanID     spanID     `json:"span_id"`
	Start      millis     `json:"start_ms"`
	End        millis     `json:"end_ms,omitzero"`
	Failed     bool       `json:"failed,omitzero"`
	Error      string     `json:"error,omitzero"`
	StatusCode string     `json:"status_code,omitzero"`
	Attributes attributes `json:"attributes"`

	bytes int // of the error and the attributes
}

// spanID and traceID are written as hex in JSON.
type (
	spanID  trace.SpanID
	traceID trace.TraceID
)

func (id spanID) MarshalText() ([]byte, error)  { return []byte(trace.SpanID(id).String()), nil }
func (id traceID) MarshalText() ([]byte, error) { return []byte(trace.TraceID(id).String()), nil }

// origin says where to look for a span in a backend.
type origin struct {
	TraceID traceID `json:"trace_id"`
	Sampled bool    `json:"sampled"`
}

// label identifies a group.
type label struct {
	Name      string              `json:"name"`
	Component telemetry.Component `json:"component"`
}

type spanKind uint8

const (
	kindCall spanKind = iota
	kindAttempt
	kindTransition
	kindSwitch
)

// observation is the start or the end of a span, copied out of the SDK so that
// the store needs nothing else while it is locked.
type observation struct {
	span
	origin
	label
	kind   spanKind
	parent spanID
	// These are the call and the failure that caused a transition.
	causeTrace traceID
	cause      string
}

// observe copies one of holdfast's spans, unless the views have no use for it.
func observe(s sdktrace.ReadOnlySpan, ended bool, w *wording) (o observation, ok bool) {
	all, status := attributes(s.Attributes()), s.Status()
	o.Failed = status.Code == codes.Error
	switch {
	case s.Name() == telemetry.AttemptSpan:
		o.kind, o.parent = kindAttempt, spanID(s.Parent().SpanID())
	case s.Name() == telemetry.TransitionSpan || s.Name() == telemetry.SwitchSpan:
		if !ended {
			return o, false
		}
		if o.kind = kindTransition; s.Name() == telemetry.SwitchSpan {
			o.kind = kindSwitch
		}
		o.cause = w.message(cmp.Or(all.text(telemetry.CauseKey), all.text(telemetry.SwitchCauseKey)))
		if links := s.Links(); len(links) > 0 {
			o.causeTrace = traceID(links[0].SpanContext.TraceID())
		}
	case all.component() == telemetry.ComponentConnection && (!ended || !o.Failed):
		return o, false // an open connection is no call in progress
	}

	sc := s.SpanContext()
	o.origin = origin{traceID(sc.TraceID()), sc.IsSampled()}
	o.SpanID, o.Start, o.Error = spanID(sc.SpanID()), instant(s.StartTime()), w.message(status.Description)
	if ended {
		o.End = max(instant(s.EndTime()), o.Start)
	}
	o.Attributes, o.bytes = keepAttributes(all)
	o.bytes += len(o.Error) + len(o.cause)
	o.StatusCode = statusCode(o.Attributes.text(errorTypeKey))
	o.label = label{cmp.Or(o.Attributes.text(telemetry.NameKey), clean(s.Name())), o.Attributes.component()}
	return o, true
}
