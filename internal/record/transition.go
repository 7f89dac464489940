package record

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/telemetry"
)

// BreakerState sets the gauge of the source's breaker.
func (s *Source) BreakerState(state circuit.State) {
	s.meter().state.Record(context.Background(), int64(state), s.labels())
}

// Transition records a change of state of the source's breaker, as a root span
// linked to cause.
func (s *Source) Transition(t circuit.Transition, cause trace.SpanContext) {
	attributes := append(causeAttributes(telemetry.CauseKey, t.Cause),
		telemetry.FromKey.String(string(t.From.Name())),
		telemetry.ToKey.String(string(t.To.Name())),
		telemetry.ReasonKey.String(t.Reason))
	if t.OpenFor > 0 {
		attributes = append(attributes, telemetry.OpenForKey.Float64(milliseconds(t.OpenFor)))
	}
	s.change(telemetry.TransitionSpan, t.At, attributes, cause)
}

// A Switch is an exporter's change of destination.
type Switch struct {
	From, To, Reason string
	At               time.Time
	// Cause is the latest failure of the destination that was left, if that is why.
	Cause error
}

// Switch records a change of destination, as a root span linked to cause.
func (s *Source) Switch(sw Switch, cause trace.SpanContext) {
	s.change(telemetry.SwitchSpan, sw.At, append(causeAttributes(telemetry.SwitchCauseKey, sw.Cause),
		telemetry.SwitchFromKey.String(sw.From),
		telemetry.DestinationKey.String(sw.To),
		telemetry.SwitchReasonKey.String(sw.Reason)), cause)
}

func causeAttributes(key attribute.Key, cause error) []attribute.KeyValue {
	if cause == nil {
		return nil
	}
	return []attribute.KeyValue{key.String(Message(cause)), errorType(cause)}
}

// change records a span of no length. Its status stays unset, since the change is no failure.
func (s *Source) change(name string, at time.Time, attributes []attribute.KeyValue, cause trace.SpanContext) {
	opts := append(startOptions(at, s.spanAttributes(attributes...)), trace.WithNewRoot())
	if cause.IsValid() {
		opts = append(opts, trace.WithLinks(trace.Link{SpanContext: cause}))
	}
	_, span := s.tracer().Start(context.Background(), name, opts...)
	endSpan(span, nil, at)
}
