package backend

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
)

const (
	// A destination is down after downAfter failures in a row, a timeout, or a
	// hint of more than longHint.
	downAfter = 3
	longHint  = 2 * time.Second

	// probeTimeout bounds a probe while another destination works, so that one
	// which hangs does not hide a return for long. A destination that was slower
	// gets probeLatencies times its latency.
	probeTimeout   = 3 * time.Second
	probeLatencies = 4
	// One probe in every fullProbeEvery has the whole timeout, in case the
	// destination has come back slower.
	fullProbeEvery = 2 * time.Minute

	// A destination that goes down within relapseWithin of its return must next
	// answer a probe every probeSpacing for firstProbation, and four times as long
	// after each further relapse, up to lastProbation.
	relapseWithin                 = 10 * time.Second
	probeSpacing                  = 500 * time.Millisecond
	firstProbation, lastProbation = 3 * time.Second, time.Minute
)

// A Group is an exporter's destinations, in order of preference.
type Group struct {
	members []member
	active  int
	since   time.Time
	// closing says that a destination which hangs gets no more probes.
	closing bool
}

type member struct {
	*Destination
	down bool
	// cameBack is when it last ceased to be down.
	cameBack time.Time
	// probation is how long it must answer probes before it is up, and
	// answeringSince when it began to.
	probation                                time.Duration
	answeringSince, nextProbe, nextFullProbe time.Time
}

// New returns a group of one or more destinations.
func NewGroup(destinations ...*Destination) *Group {
	g := new(Group)
	for _, d := range destinations {
		g.members = append(g.members, member{Destination: d})
	}
	return g
}

// A Route is where the next request goes.
type Route struct {
	To *Destination
	// Index is the destination's place in the group.
	Index int
	Room  Capacity
	// Standby says that another destination is working. If the request fails, its
	// data can go there at once, with nothing held against it.
	Standby bool
	// short says that the request gets probeTimeout.
	short bool
}

// Route returns where the next request goes. If none may go now, it returns when
// to ask again, which is zero for when a request completes.
func (g *Group) Route(now time.Time) (route Route, ok bool, again time.Time) {
	working := !g.members[g.active].down
	for i := range g.members {
		m, standby := &g.members[i], working && i != g.active
		if standby && (i > g.active || g.closing && m.Health().Hanging || m.InFlight() > 0 || now.Before(m.nextProbe)) {
			continue
		}
		room, ok, at := m.Capacity(now)
		if ok {
			if standby {
				// The batch is chosen as for the destination in use, where it may end up.
				room.Probe, room.MergeBytes = false, 0
			}
			return Route{To: m.Destination, Index: i, Room: room, Standby: standby, short: standby && now.Before(m.nextFullProbe)}, true, time.Time{}
		}
		if again.IsZero() || !at.IsZero() && at.Before(again) {
			again = at
		}
	}
	return Route{}, false, again
}

// Acquire allows a request of that size on the route.
func (r Route) Acquire(bytes int, now time.Time) Permit {
	permit := r.To.Acquire(bytes, now)
	if limit := now.Add(max(probeTimeout, probeLatencies*r.To.Latency())); r.short && limit.Before(permit.TimesOut) {
		permit.TimesOut = limit
	}
	return permit
}

// Failed reports whether result is a failed probe while another destination works.
// Any refusal counts: the other may take the data, and strict retries call a 500 a
// refusal too.
func (r Route) Failed(result *wire.Result) bool {
	return r.Standby && (result.Verdict.Failed() || result.Verdict == wire.Refused)
}

// Reasons for a switch.
const (
	Failing   = "failing"
	Throttled = "throttled"
	Recovered = "recovered"
)

var errNoAnswer = errors.New("no response")

// A Switch is a change of the destination in use, by index.
type Switch struct {
	From, To int
	Reason   string
	// Cause is the latest failure of the destination that was left, if any.
	Cause error
}

// Update follows a destination's Complete, and returns the switch that it causes.
func (g *Group) Update(r Route, result *wire.Result, now time.Time) (Switch, bool) {
	m := &g.members[r.Index]
	if r.Standby && result.Verdict != wire.TooLarge {
		m.nextProbe = now.Add(probeSpacing)
		if !r.short {
			m.nextFullProbe = now.Add(fullProbeEvery)
		}
	}
	switch health := m.Health(); {
	case health.HintEnds.Sub(now) > longHint:
		m.markDown(now)
		m.probation = min(m.probation, firstProbation) // it has said when it will be ready
	case health.Failing && (health.Failures >= downAfter || health.Hanging || health.BreakerOpen):
		m.markDown(now)
	case !m.down:
	case result.Verdict.Failed(), r.Failed(result):
		m.answeringSince = time.Time{}
	case !health.Failing && !result.Unsent:
		if m.answeringSince.IsZero() {
			m.answeringSince = now
		}
		if now.Sub(m.answeringSince) >= m.probation || g.members[g.active].down {
			m.down, m.cameBack = false, now
		}
	}
	return g.choose(now)
}

func (m *member) markDown(now time.Time) {
	m.answeringSince = time.Time{}
	if m.down {
		return
	}
	m.down, m.nextFullProbe = true, now.Add(fullProbeEvery)
	if !m.cameBack.IsZero() && now.Sub(m.cameBack) < relapseWithin {
		m.probation = min(max(4*m.probation, firstProbation), lastProbation)
	} else {
		m.probation = 0
	}
}

// choose makes the first destination that is up the one in use, if any is.
func (g *Group) choose(now time.Time) (Switch, bool) {
	first := slices.IndexFunc(g.members, func(m member) bool { return !m.down })
	if first < 0 || first == g.active {
		return Switch{}, false
	}
	left := g.members[g.active]
	s := Switch{From: g.active, To: first, Reason: Recovered}
	if health := left.Health(); left.down {
		s.Reason, s.Cause = Failing, cmp.Or(health.Cause, errNoAnswer)
		if now.Before(health.HintEnds) {
			s.Reason = Throttled
		}
	}
	g.active, g.since = first, now
	return s, true
}

// Len returns the number of destinations.
func (g *Group) Len() int { return len(g.members) }

// HasSpare reports whether a destination other than the one in use is up.
func (g *Group) HasSpare() bool {
	return slices.ContainsFunc(g.members[g.active+1:], func(m member) bool { return !m.down })
}

// Abandon switches to a spare destination, if there is one, without waiting for
// the one in use to fail.
func (g *Group) Abandon(now time.Time) (Switch, bool) {
	if g.HasSpare() {
		m := &g.members[g.active]
		m.markDown(now)
		m.nextProbe = now.Add(probeTimeout)
	}
	return g.choose(now)
}

// StopProbing ends the probes of preferred destinations that hang, which would
// hold data that Shutdown has no time to wait for.
func (g *Group) StopProbing() { g.closing = true }

// Active returns the destination in use. If all are down, it is the one that was
// used last.
func (g *Group) Active() *Destination { return g.members[g.active].Destination }

// ActiveIndex returns that destination's place in the group.
func (g *Group) ActiveIndex() int { return g.active }

// Health returns the health of the destination in use. If all are down, its hint
// ends as soon as any destination's does.
func (g *Group) Health() Health {
	health := g.Active().Health()
	if g.members[g.active].down {
		for _, m := range g.members {
			if ends := m.Health().HintEnds; ends.Before(health.HintEnds) {
				health.HintEnds = ends
			}
		}
	}
	return health
}

// Condition is the Condition of the destination in use.
func (g *Group) Condition() Health { return g.Active().Condition() }

// Latency is that of the destination in use.
func (g *Group) Latency() time.Duration { return g.Active().Latency() }

// ExpectBacklog has the destination in use start with small requests.
func (g *Group) ExpectBacklog() { g.Active().ExpectBacklog() }

// Usable returns the destinations that data may go to, other than as a probe: the
// one in use or, if all are down, all. They are given by index.
func (g *Group) Usable(yield func(int, *Destination) bool) {
	for i, m := range g.members {
		if (i == g.active || g.members[g.active].down) && !yield(i, m.Destination) {
			return
		}
	}
}

// Close releases every destination's connections. It is safe for concurrent use.
func (g *Group) Close() (err error) {
	for i := range g.members {
		err = errors.Join(err, g.members[i].Close())
	}
	return err
}
