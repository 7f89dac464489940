package view

import (
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/telemetry"
)

type failover struct {
	Destinations []status `json:"destinations"`
	Active       int      `json:"active"`
	Since        millis   `json:"since_ms,omitzero"`
}

func newFailover(from *telemetry.Failover, w *wording) *failover {
	if from == nil {
		return nil
	}
	f := &failover{Destinations: make([]status, len(from.Destinations)), Active: from.Active, Since: instant(from.Since)}
	for i := range from.Destinations {
		f.Destinations[i] = newCondition(&from.Destinations[i], w)
	}
	return f
}

// covers reports whether spans with that label come from s, or from the breaker
// of one of its fallbacks.
func (s *status) covers(l label) bool {
	isFallback := func(d status) bool { return l == label{s.Name + "." + d.Name, s.Component} }
	return l == s.label || s.Failover != nil && slices.ContainsFunc(s.Failover.Destinations, isFallback)
}

type pace struct {
	InFlight    int    `json:"in_flight"`
	MaxInFlight int    `json:"max_in_flight"`
	WindowBytes int    `json:"window_bytes,omitzero"`
	Latency     millis `json:"latency_ms,omitzero"`
	Summary     string `json:"summary"`
}

func newPace(from telemetry.Pace) *pace {
	if from == (telemetry.Pace{}) {
		return nil
	}
	p := &pace{InFlight: from.InFlight, MaxInFlight: from.MaxInFlight, WindowBytes: from.WindowBytes, Latency: length(from.Latency)}
	p.Summary = fmt.Sprintf("%d of %s in flight", p.InFlight, plural(int64(p.MaxInFlight), "request"))
	if p.WindowBytes > 0 {
		p.Summary += ", up to " + byteSize(int64(p.WindowBytes))
	}
	if p.Latency > 0 {
		p.Summary += "; last answer in " + p.Latency.String()
	}
	return p
}
