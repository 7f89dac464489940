package record

import (
	"context"
	"time"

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
	opts := append(startOptions(t.At, s.spanAttributes(
		telemetry.FromKey.String(string(t.From.Name())),
		telemetry.ToKey.String(string(t.To.Name())),
		telemetry.ReasonKey.String(t.Reason),
	)), trace.WithNewRoot())
	if t.Cause != nil { // the span's status stays unset: opening is the breaker's job
		opts = append(opts, trace.WithAttributes(telemetry.CauseKey.String(Message(t.Cause)), errorType(t.Cause)))
	}
	if cause.IsValid() {
		opts = append(opts, trace.WithLinks(trace.Link{SpanContext: cause}))
	}
	_, span := s.tracer().Start(context.Background(), telemetry.TransitionSpan, opts...)
	endSpan(span, nil, t.At)
}

// Switch records an exporter's change of destination, as a root span of no length.
func (s *Source) Switch(at time.Time, from, to, reason string) {
	opts := append(startOptions(at, s.spanAttributes(
		telemetry.SwitchFromKey.String(from),
		telemetry.DestinationKey.String(to),
		telemetry.SwitchReasonKey.String(reason),
	)), trace.WithNewRoot())
	_, span := s.tracer().Start(context.Background(), telemetry.SwitchSpan, opts...)
	endSpan(span, nil, at)
}
