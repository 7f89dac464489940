// Package circuit is the breaker's state machine. It has no clock and no lock,
// so that resilience.Breaker and the exporters can each drive it under their
// own.
package circuit

import (
	"time"

	"github.com/holdfast/holdfast/telemetry"
)

// State is the machine's state. The zero value is Closed.
type State uint8

// The states.
const (
	Closed State = iota
	Open
	HalfOpen
)

// Name returns the state as spans and statuses spell it.
func (s State) Name() telemetry.State {
	switch s {
	case Open:
		return telemetry.StateOpen
	case HalfOpen:
		return telemetry.StateHalfOpen
	default:
		return telemetry.StateClosed
	}
}

// Result is what an admitted call learned about the dependency.
type Result uint8

// The results.
const (
	Unknown Result = iota
	Success
	Failure
)

const probeTimedOut = "probe_timed_out"

// Transition is one change of state.
type Transition struct {
	From, To State
	Reason   string
	At       time.Time
	// Cause is the failure that opened the breaker, if one did.
	Cause error
	// OpenFor is how long the breaker stays open, if it has opened.
	OpenFor time.Duration
}

// Ticket is the machine's generation when a call was admitted. Every transition
// and every probe starts a new generation, so that a late result is ignored.
type Ticket uint64

// Machine is a breaker's state. Set the exported fields before use.
type Machine struct {
	Threshold    int
	OpenFor      time.Duration
	ProbeTimeout time.Duration // zero for no limit
	Window       Window        // zero to count only failures in a row

	state       State
	ticket      Ticket
	failures    int
	probing     bool
	paused      bool      // the probe is waiting for something other than the dependency
	provisional bool      // closed by Release, and no result has come since
	until       time.Time // the end of the open period, or of the probe's time
	changes     []Transition
}

// Admit asks to let a call through.
func (m *Machine) Admit(now time.Time) (Ticket, bool) {
	m.expireProbe(now)
	if m.state == Open && !now.Before(m.until) {
		m.enter(HalfOpen, "cooled_down", now)
	}
	if m.state == Open || m.probing && !m.paused {
		return 0, false
	}
	if m.state == HalfOpen {
		if !m.probing {
			m.ticket++
		}
		m.probing, m.paused, m.until = true, false, now.Add(m.ProbeTimeout)
	}
	return m.ticket, true
}

// SetPaused says whether a call is waiting for something other than the dependency,
// such as its own client. A paused probe does not time out, and does not keep out
// the next call, which becomes a probe beside it. The first result decides.
func (m *Machine) SetPaused(t Ticket, paused bool, now time.Time) {
	m.expireProbe(now)
	if m.probing && t == m.ticket {
		m.paused, m.until = paused, now.Add(m.ProbeTimeout)
	}
}

// Report takes the result of an admitted call. It returns false, and changes
// nothing, if the call belongs to an earlier generation.
func (m *Machine) Report(t Ticket, r Result, now time.Time) bool {
	m.expireProbe(now)
	if t != m.ticket {
		return false
	}
	switch {
	case r == Unknown && m.probing:
		m.probing = false
		m.ticket++
	case r == Success:
		m.failures, m.provisional = 0, false
		m.Window.add(false)
		if m.probing {
			m.enter(Closed, "probe_succeeded", now)
		}
	case r == Failure:
		m.failures++
		m.Window.add(true)
		if m.probing || m.provisional {
			m.enter(Open, "probe_failed", now)
		} else if m.failures >= m.Threshold {
			m.enter(Open, "failures", now)
		}
	}
	if m.Window.tripped() {
		m.enter(Open, "failure_rate", now)
	}
	return true
}

// Release is for a call whose response began successfully and is still arriving.
// If that call is the probe, the machine closes provisionally: calls pass, but it
// opens again if the next result is a failure. Release returns the ticket with
// which to report the end, and whether the machine closed.
func (m *Machine) Release(t Ticket, now time.Time) (Ticket, bool) {
	if !m.probing || !m.Report(t, Success, now) {
		return t, false
	}
	m.provisional = true
	return m.ticket, true
}

// CutShort ends an open period now, so that a flush need not wait for a probe.
func (m *Machine) CutShort(now time.Time) {
	if m.state == Open {
		m.enter(HalfOpen, "flush", now)
	}
}

// Peek returns the state that a call would find at now and, if that is Open,
// how long it stays so.
func (m *Machine) Peek(now time.Time) (State, time.Duration) {
	state, until := m.state, m.until
	if m.probeExpired(now) {
		state, until = Open, until.Add(m.OpenFor)
	}
	switch {
	case state != Open:
		return state, 0
	case now.Before(until):
		return Open, until.Sub(now)
	default:
		return HalfOpen, 0
	}
}

// Closed returns the ticket that Admit would give, if the machine is closed.
func (m *Machine) Closed() (Ticket, bool) { return m.ticket, m.state == Closed }

// Clean reports whether a success would leave a closed machine as it is.
func (m *Machine) Clean() bool { return m.failures == 0 && !m.provisional && m.Window.clean() }

// Failures returns the number of consecutive failures.
func (m *Machine) Failures() int { return m.failures }

// TakeTransitions returns the changes of state since it was last called. The
// machine keeps no errors, so the caller gives the latest that it reported.
func (m *Machine) TakeTransitions(latest error) []Transition {
	changes := m.changes
	for i, t := range changes {
		if t.To == Open && t.Reason != probeTimedOut {
			changes[i].Cause = latest
		}
	}
	m.changes = nil
	return changes
}

func (m *Machine) probeExpired(now time.Time) bool {
	return m.probing && !m.paused && m.ProbeTimeout > 0 && !now.Before(m.until)
}

func (m *Machine) expireProbe(now time.Time) {
	if m.probeExpired(now) {
		m.failures++
		m.enter(Open, probeTimedOut, m.until)
	}
}

func (m *Machine) enter(state State, reason string, at time.Time) {
	change := Transition{From: m.state, To: state, Reason: reason, At: at}
	if state == Open {
		change.OpenFor = m.OpenFor
	}
	m.changes = append(m.changes, change)
	m.state, m.probing, m.until = state, false, at.Add(m.OpenFor)
	m.provisional = false
	m.Window.reset()
	m.ticket++
}
