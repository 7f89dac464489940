package view

import "github.com/holdfast/holdfast/telemetry"

// stateUnknown is a period in which a transition went unrecorded.
const stateUnknown telemetry.State = "unknown"

var transitionSize = sizeOf[transition]() + slotOverhead

// A transition is a breaker's change of state or, between names, an exporter's
// switch of destination.
type transition struct {
	slot
	origin
	span
	From      telemetry.State `json:"from"`
	To        telemetry.State `json:"to"`
	Reason    string          `json:"reason"`
	CauseText string          `json:"cause,omitzero"`
	Cause     traceID         `json:"cause_trace_id,omitzero"`

	isSwitch bool
}

func newTransition(o *observation) *transition {
	from, to, reason := telemetry.FromKey, telemetry.ToKey, telemetry.ReasonKey
	if o.kind == kindSwitch {
		from, to, reason = telemetry.SwitchFromKey, telemetry.DestinationKey, telemetry.SwitchReasonKey
	}
	return &transition{
		origin:    o.origin,
		span:      o.span,
		From:      telemetry.State(o.Attributes.text(from)),
		To:        telemetry.State(o.Attributes.text(to)),
		Reason:    o.Attributes.text(reason),
		CauseText: o.cause,
		Cause:     o.causeTrace,
		isSwitch:  o.kind == kindSwitch,
	}
}

// period is a stretch of time that a breaker spent in one state, or an exporter
// on one destination.
type period struct {
	State telemetry.State `json:"state"`
	Start millis          `json:"start_ms"`
	End   millis          `json:"end_ms,omitzero"`
	// Transition is the ID of the transition that began the period.
	Transition uint64 `json:"transition,omitzero"`
}

// periods turns transitions, in order of time, into the periods that the views
// draw as a band. They reach back to origin, in the state initial, if origin is
// not zero.
func periods(transitions []transition, initial telemetry.State, origin millis) []period {
	band := make([]period, 0, len(transitions)+1)
	if origin != 0 && len(transitions) > 0 && origin < transitions[0].Start {
		band = append(band, period{State: initial, Start: origin})
	}
	for _, t := range transitions {
		if len(band) > 0 {
			before := &band[len(band)-1]
			before.End = t.Start
			if before.State != t.From {
				before.State = stateUnknown
			}
		}
		band = append(band, period{State: t.To, Start: t.Start, Transition: t.ID})
	}
	return band
}
