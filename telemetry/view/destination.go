package view

import (
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/telemetry"
)

type failover struct {
	Destinations []status `json:"destinations"`
	Active       int      `json:"active"`
	Next         int      `json:"next"`
	AllDown      bool     `json:"all_down,omitzero"`
	Since        millis   `json:"since_ms,omitzero"`
	LeftPrimary  millis   `json:"left_primary_ms,omitzero"`
}

func newFailover(from *telemetry.Failover, w *wording, now millis) *failover {
	if from == nil {
		return nil
	}
	f := &failover{
		Destinations: make([]status, len(from.Destinations)), Active: from.Active, Next: from.Next, AllDown: from.AllDown,
		Since: instant(from.Since), LeftPrimary: instant(from.LeftPrimary),
	}
	for i := range from.Destinations {
		f.Destinations[i] = newCondition(&from.Destinations[i], w)
		f.judge(i, now)
	}
	return f
}

// judge says what is known of a destination. One that comes after the destination in use
// gets no probes, so its state is only that of its last try.
func (f *failover) judge(i int, now millis) {
	d, lastTried := &f.Destinations[i], "not tried yet"
	d.judge(now)
	if d.LastTry != 0 {
		lastTried = "last tried " + ago(d.LastTry, now)
	}
	switch d.Phase, d.Activity = (phase{}), lastTried; {
	case f.AllDown && d.inFlight():
		d.Activity = "trying now"
	case f.AllDown && i == f.Next:
		d.Activity = "tried next"
	case !f.AllDown && i == f.Active:
		d.Activity = "in use" + forHowLong(f.Since, now)
	case !f.AllDown && i > f.Active:
		d.Tone, d.Condition = toneIdle, "standing by"
	case d.NextTry > now:
		d.Activity += fmt.Sprintf("; waits %v more (%s)", d.NextTry-now, d.WaitSource)
	}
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
