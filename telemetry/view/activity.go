package view

import (
	"fmt"

	"github.com/holdfast/holdfast/telemetry"
)

const idleActivity = "Idle, last try failed"

// A try is the next attempt of something that is failing.
type try struct {
	inFlight bool
	// at is when it is due, and source who chose that. They are zero if that is not known.
	at     millis
	source telemetry.WaitSource
	// where may be empty.
	where string
}

func (t try) describe(now millis) string {
	var where string
	if t.where != "" {
		where = ", to " + t.where
	}
	switch {
	case t.inFlight:
		return "Trying now" + where
	case t.at > now:
		return fmt.Sprintf("Next try in %v%s; wait chosen by the %s", t.at-now, where, t.source)
	}
	return "The next try is due" + where
}

// activity says what a component in trouble is doing now.
func (s *status) activity(now millis) string {
	switch {
	case s.State == telemetry.StateFailing && s.Items != nil:
		if next := s.nextTry(); next.inFlight || s.Items.Queued > 0 {
			return next.describe(now)
		}
		return idleActivity // the end of its wait will bring no try
	case s.NextTry != 0:
		return s.nextTry().describe(now)
	case s.State == telemetry.StateHalfOpen:
		return halfOpenActivity
	case s.State == telemetry.StateGaveUp:
		return "It accepts no more connections"
	case s.State == telemetry.StateFailing && s.Component == telemetry.ComponentListener:
		return "Waiting for a connection"
	}
	return ""
}

const halfOpenActivity = "One call may pass, as a probe"

func (s *status) nextTry() try {
	next := try{inFlight: s.inFlight(), at: s.NextTry, source: s.WaitSource, where: s.Address}
	if f := s.Failover; f != nil {
		for i := range f.Destinations {
			if d := &f.Destinations[i]; d.inFlight() && (f.AllDown || i == f.Active) {
				return try{inFlight: true, where: place(d.Name, d.Address)}
			} else if i == f.Next {
				next.where = place(d.Name, d.Address)
			}
		}
	}
	return next
}

func (s *status) inFlight() bool { return s.Pace != nil && s.Pace.InFlight > 0 }

// place names a destination. Either part may be empty.
func place(name, address string) string {
	if name == "" || address == "" {
		return name + address
	}
	return name + " at " + address
}

// waitingCalls is the soonest try among the calls of a group that have met a failure.
type waitingCalls struct {
	any  bool
	next try
	// after are the attributes of the attempt that next follows.
	after attributes
}

func (w *waitingCalls) add(c *call) {
	a := c.last()
	if c.End != 0 || !c.Troubled || a == nil {
		return
	}
	next := try{inFlight: a.End == 0, at: a.End + a.Wait, source: a.WaitSource}
	if !w.any || next.at < w.next.at {
		*w = waitingCalls{true, next, a.Attributes}
	}
}

// fault describes a failing group from its spans alone.
func (v *groupView) fault(now millis) fault {
	f := fault{label: v.label, Since: v.failingSince, Error: v.failures.message, StatusCode: v.failures.code, Activity: idleActivity}
	next := v.waiting.next
	next.where = v.waiting.after.address()
	if v.waiting.any {
		f.Activity = next.describe(now)
	}
	if tripped := v.trippedSince(); tripped != 0 {
		if f.Since == 0 {
			f.Since = tripped
		}
		if t := v.lastOpened; f.Error == "" {
			f.Error, f.StatusCode = t.CauseText, t.StatusCode
		}
		if ends := v.lastOpened.Start + v.lastOpened.Attributes.duration(telemetry.OpenForKey); ends > max(now, next.at) {
			f.Activity = try{at: ends, source: telemetry.WaitBreaker, where: next.where}.describe(now)
		} else if !v.waiting.any {
			f.Activity = halfOpenActivity
		}
	}
	return f
}
