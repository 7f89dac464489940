package circuit_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	openFor      = 10 * time.Second
	probeTimeout = 30 * time.Second
)

var start = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// driver holds a machine and the time, and checks what the machine returns.
type driver struct {
	circuit.Machine
	t   *testing.T
	now time.Time
}

func (d *driver) wait(length time.Duration) { d.now = d.now.Add(length) }

func (d *driver) admit(want bool) circuit.Ticket {
	d.t.Helper()
	ticket, ok := d.Admit(d.now)
	check.Equal(d.t, "admitted", ok, want)
	return ticket
}

func (d *driver) report(ticket circuit.Ticket, result circuit.Result, wantCounted bool) {
	d.t.Helper()
	check.Equal(d.t, "counted", d.Report(ticket, result, d.now), wantCounted)
}

// calls makes one whole call for each result.
func (d *driver) calls(results ...circuit.Result) {
	d.t.Helper()
	for _, result := range results {
		d.report(d.admit(true), result, true)
	}
}

// probe opens the machine at 0 s, and admits its probe at 10 s.
func (d *driver) probe() circuit.Ticket {
	d.t.Helper()
	d.calls(circuit.Failure, circuit.Failure)
	d.wait(openFor)
	return d.admit(true)
}

func TestTimelines(t *testing.T) {
	const opened, cooled = "0s closed>open failures", "10s open>half_open cooled_down"
	for name, tc := range map[string]struct {
		steps       func(*driver)
		transitions []string
		state       circuit.State
		staysOpen   time.Duration
		failures    int
	}{
		"a success resets the count": {
			steps: func(d *driver) { d.calls(circuit.Failure, circuit.Success, circuit.Failure) },
			state: circuit.Closed, failures: 1,
		},
		"an unknown result neither counts nor resets": {
			steps:       func(d *driver) { d.calls(circuit.Failure, circuit.Unknown, circuit.Failure) },
			transitions: []string{opened},
			state:       circuit.Open, staysOpen: openFor, failures: 2,
		},
		"it refuses until the open period is over": {
			steps: func(d *driver) {
				d.calls(circuit.Failure, circuit.Failure)
				d.wait(openFor - 1)
				d.admit(false)
			},
			transitions: []string{opened},
			state:       circuit.Open, staysOpen: 1, failures: 2,
		},
		"a probe excludes other calls": {
			steps: func(d *driver) {
				d.probe()
				d.wait(probeTimeout - 1)
				d.admit(false)
			},
			transitions: []string{opened, cooled},
			state:       circuit.HalfOpen, failures: 2,
		},
		"a successful probe closes it": {
			steps:       func(d *driver) { d.report(d.probe(), circuit.Success, true) },
			transitions: []string{opened, cooled, "10s half_open>closed probe_succeeded"},
			state:       circuit.Closed,
		},
		"a failed probe opens it again": {
			steps:       func(d *driver) { d.report(d.probe(), circuit.Failure, true) },
			transitions: []string{opened, cooled, "10s half_open>open probe_failed"},
			state:       circuit.Open, staysOpen: openFor, failures: 3,
		},
		"a probe with an unknown result makes way for another": {
			steps: func(d *driver) {
				first := d.probe()
				d.report(first, circuit.Unknown, true)
				d.report(first, circuit.Failure, false)
				d.admit(true)
			},
			transitions: []string{opened, cooled},
			state:       circuit.HalfOpen, failures: 2,
		},
		"a timeout dates from when the probe was due": {
			steps: func(d *driver) {
				late := d.probe()
				d.wait(probeTimeout + time.Second)
				d.report(late, circuit.Success, false)
			},
			transitions: []string{opened, cooled, "40s half_open>open probe_timed_out"},
			state:       circuit.Open, staysOpen: openFor - time.Second, failures: 3,
		},
		"Peek sees a timeout without recording it": {
			steps: func(d *driver) {
				d.probe()
				d.wait(probeTimeout)
			},
			transitions: []string{opened, cooled},
			state:       circuit.Open, staysOpen: openFor, failures: 2,
		},
		"without a timeout a probe may take any time": {
			steps: func(d *driver) {
				d.ProbeTimeout = 0
				d.probe()
				d.wait(time.Hour)
				d.admit(false)
			},
			transitions: []string{opened, cooled},
			state:       circuit.HalfOpen, failures: 2,
		},
		"a result from an earlier closed period is ignored": {
			steps: func(d *driver) {
				old := d.admit(true)
				d.report(d.probe(), circuit.Success, true)
				d.report(old, circuit.Failure, false)
			},
			transitions: []string{opened, cooled, "10s half_open>closed probe_succeeded"},
			state:       circuit.Closed,
		},
		"CutShort affects only an open machine": {
			steps: func(d *driver) {
				d.CutShort(d.now)
				d.calls(circuit.Failure, circuit.Failure)
				d.CutShort(d.now)
				d.admit(true)
				d.CutShort(d.now)
				d.admit(false)
			},
			transitions: []string{opened, "0s open>half_open flush"},
			state:       circuit.HalfOpen, failures: 2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := &driver{circuit.Machine{Threshold: 2, OpenFor: openFor, ProbeTimeout: probeTimeout}, t, start}
			tc.steps(d)

			state, staysOpen := d.Peek(d.now)
			check.Equal(t, "state", state, tc.state)
			check.Equal(t, "stays open for", staysOpen, tc.staysOpen)
			check.Equal(t, "failures", d.Failures(), tc.failures)
			var transitions []string
			for _, tr := range d.TakeTransitions(nil) {
				transitions = append(transitions, fmt.Sprintf("%v %s>%s %s", tr.At.Sub(start), tr.From.Name(), tr.To.Name(), tr.Reason))
			}
			check.Equal(t, "transitions", transitions, tc.transitions)
			check.Equal(t, "transitions taken twice", d.TakeTransitions(nil), nil)
		})
	}
}

func TestTheZeroStateIsClosed(t *testing.T) {
	check.Equal(t, "name", circuit.State(0).Name(), telemetry.StateClosed)
}

// edges holds the states before and after each reason for a transition.
var edges = map[string][2]circuit.State{
	"failures":        {circuit.Closed, circuit.Open},
	"cooled_down":     {circuit.Open, circuit.HalfOpen},
	"flush":           {circuit.Open, circuit.HalfOpen},
	"probe_succeeded": {circuit.HalfOpen, circuit.Closed},
	"probe_failed":    {circuit.HalfOpen, circuit.Open},
	"probe_timed_out": {circuit.HalfOpen, circuit.Open},
}

// Calls overlap and report in any order. The test follows the machine by its
// transitions, and checks everything else that it returns against those.
func TestInvariantsHoldInAnyOrderOfCalls(t *testing.T) {
	check.Property(t, func(t *rapid.T) {
		// Whole seconds from small ranges often land exactly on a deadline.
		seconds := func(label string, least, most int) time.Duration {
			return time.Duration(rapid.IntRange(least, most).Draw(t, label)) * time.Second
		}
		m := circuit.Machine{
			Threshold:    rapid.IntRange(1, 3).Draw(t, "threshold"),
			OpenFor:      seconds("open for", 1, 3),
			ProbeTimeout: seconds("probe timeout", 0, 3),
		}
		type call struct {
			ticket   circuit.Ticket
			period   int
			admitted time.Time
		}
		var (
			now      = start
			latest   = circuit.Transition{To: circuit.Closed, At: start}
			period   int // transitions so far
			failures int
			probing  bool
			pending  []call
		)
		follow := func() {
			for _, tr := range m.TakeTransitions(nil) {
				switch {
				case tr.From != latest.To || edges[tr.Reason] != [2]circuit.State{tr.From, tr.To}:
					t.Fatalf("%+v cannot follow %+v", tr, latest)
				case tr.At.Before(latest.At) || tr.At.After(now):
					t.Fatalf("%+v is not between %v and %v", tr, latest.At, now)
				case tr.Reason == "cooled_down" && tr.At.Sub(latest.At) < m.OpenFor:
					t.Fatalf("open for only %v", tr.At.Sub(latest.At))
				case tr.Reason == "failures" && failures != m.Threshold:
					t.Fatalf("opened after %d failures", failures)
				case tr.Reason == "probe_timed_out":
					failures++
				}
				latest, probing = tr, false
				period++
			}
		}

		t.Repeat(map[string]func(*rapid.T){
			"wait":      func(*rapid.T) { now = now.Add(seconds("wait", 1, 4)) },
			"cut short": func(*rapid.T) { m.CutShort(now) },
			"admit": func(t *rapid.T) {
				peeked, _ := m.Peek(now)
				ticket, ok := m.Admit(now)
				follow()
				if peeked != latest.To {
					t.Fatalf("Peek said %s, and the call found %s", peeked.Name(), latest.To.Name())
				}
				if want := latest.To != circuit.Open && !probing; ok != want {
					t.Fatalf("admitted: %t, while %s with a probe in flight: %t", ok, latest.To.Name(), probing)
				}
				if current, closed := m.Closed(); closed && current != ticket {
					t.Fatalf("Closed gave ticket %d, and Admit %d", current, ticket)
				}
				if ok {
					pending, probing = append(pending, call{ticket, period, now}), latest.To == circuit.HalfOpen
				}
			},
			"report": func(t *rapid.T) {
				if len(pending) == 0 {
					t.Skip("no call is in flight")
				}
				i := rapid.IntRange(0, len(pending)-1).Draw(t, "call")
				c := pending[i]
				pending = slices.Delete(pending, i, i+1)
				result := rapid.SampledFrom([]circuit.Result{circuit.Failure, circuit.Success, circuit.Unknown}).Draw(t, "result")

				timedOut := probing && m.ProbeTimeout > 0 && now.Sub(c.admitted) >= m.ProbeTimeout
				counted := m.Report(c.ticket, result, now)
				if want := c.period == period && !timedOut; counted != want {
					t.Fatalf("counted: %t, for a call of period %d in period %d", counted, c.period, period)
				}
				if !counted {
					return
				}
				probing = false
				switch result {
				case circuit.Success:
					failures = 0
				case circuit.Failure:
					failures++
				}
			},
			"": func(t *rapid.T) { // runs after every step
				follow()
				if m.Failures() != failures {
					t.Fatalf("%d failures, want %d", m.Failures(), failures)
				}
				if _, closed := m.Closed(); closed != (latest.To == circuit.Closed) || closed != (failures < m.Threshold) {
					t.Fatalf("closed: %t, after %+v and %d failures", closed, latest, failures)
				}
			},
		})
	})
}
