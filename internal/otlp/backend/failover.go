package backend

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/times"
)

const (
	// A destination is down after downAfter failures in a row, a timeout, or a hint of more
	// than longPause. So it is if it refuses that many batches, and takes none for refusingFor.
	downAfter, refusingFor = 3, 10 * time.Second
	// holdDown is how long it must then answer probes before traffic returns to it, and how long
	// it gets none after one has failed. It is also a probe's timeout, so that one which hangs
	// does not keep data from the others.
	holdDown = 3 * time.Second
	// One probe in every fullProbeEvery has the whole timeout, in case the destination
	// has come back slower.
	fullProbeEvery = 2 * time.Minute
)

// A Group is an exporter's destinations, in order of preference. The first that is up
// gets the data, and those before it get probes. If none is up, they take turns.
type Group struct {
	members []member
	active  int
	// since is the time of the latest switch, and leftPrimary that of the latest from the first member.
	since, leftPrimary time.Time
	// failingSince is the first failure since any destination accepted a request, or zero.
	failingSince time.Time
	// last is the index of the latest request's destination.
	last int
	// closing says that a destination which hangs gets no more probes.
	closing bool
}

type member struct {
	*Destination
	down                                     bool
	answeringSince, nextProbe, nextFullProbe time.Time
	lastTry                                  time.Time
}

// NewGroup returns a group of one or more destinations.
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
}

// Route returns where the next request goes, which is not to a destination on standby unless it
// may be a probe. If none may go now, it returns when to ask again, which is zero for when a
// request completes.
func (g *Group) Route(mayProbe bool, now time.Time) (route Route, ok bool, again time.Time) {
	working, first := !g.allDown(), 0
	if !working {
		first = g.last + 1
		if g.members[g.last].evidence.checks.next() != NoCheck {
			first = g.last // a check must follow its refusal at once
		}
	}
	for turn := range g.members {
		i := (first + turn) % len(g.members)
		m, standby := &g.members[i], working && i != g.active
		if standby && (!mayProbe || i > g.active || g.closing && m.Health().Hanging || m.InFlight() > 0 || now.Before(m.nextProbe)) {
			continue
		}
		room, ok, at := m.Capacity(now)
		if ok {
			if standby {
				// The batch is chosen as for the destination in use, where it may end up.
				room.Probe, room.MergeBytes = false, 0
			}
			return Route{To: m.Destination, Index: i, Room: room, Standby: standby}, true, time.Time{}
		}
		again = times.Earliest(again, at)
	}
	return Route{}, false, again
}

// Acquire allows a request of that size on the route.
func (g *Group) Acquire(r Route, bytes int, now time.Time) Permit {
	m, permit := &g.members[r.Index], r.To.Acquire(bytes, r.Room.Check, now)
	g.last, m.lastTry = r.Index, now
	if !m.down || len(g.members) == 1 {
		return permit
	}
	if !now.Before(m.nextFullProbe) {
		m.nextFullProbe = now.Add(fullProbeEvery)
	} else if limit := now.Add(max(holdDown, 4*m.Latency())); limit.Before(permit.TimesOut) {
		permit.TimesOut = limit
	}
	return permit
}

// Failed reports whether result is a failed probe while another destination works. A
// limit on size is no failure, and of what is partly stored the other must get no copy.
func (r Route) Failed(result *wire.Result) bool {
	return r.Standby && result.Verdict != wire.Accepted && !result.TooLarge && (!result.PartlyStored || !result.Final)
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
	// Cause is the latest failure of the destination that was left, if that is why.
	Cause error
}

// Update follows a destination's Complete, and returns the switch that it causes.
func (g *Group) Update(r Route, result *wire.Result, now time.Time) (Switch, bool) {
	m := &g.members[r.Index]
	health, accepted := m.Health(), result.Verdict == wire.Accepted
	if accepted {
		g.failingSince = time.Time{}
	} else if health.Failing && !r.Standby {
		g.failingSince = cmp.Or(g.failingSince, now)
	}
	switch {
	case health.HintEnds.Sub(now) > longPause, m.refusals.count >= downAfter && now.Sub(m.refusals.began) >= refusingFor:
		m.markDown(now)
	case accepted && g.allDown(): // any that takes something is better than none
		m.down = false
	case health.Failing && (health.Failures >= downAfter || health.Hanging || health.BreakerOpen):
		m.markDown(now)
	case accepted && m.down:
		m.answeringSince = cmp.Or(m.answeringSince, now)
		m.down = now.Sub(m.answeringSince) < holdDown
	}
	if r.Failed(result) {
		m.answeringSince, m.nextProbe = time.Time{}, now.Add(holdDown)
	}
	return g.choose(now)
}

func (m *member) markDown(now time.Time) {
	if m.answeringSince = (time.Time{}); !m.down {
		m.down, m.nextFullProbe = true, now.Add(fullProbeEvery)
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
	if health := left.Condition(); left.down {
		s.Reason, s.Cause = Failing, cmp.Or(health.Cause, errNoAnswer)
		if now.Before(health.HintEnds) {
			s.Reason = Throttled
		}
		left.SkipCheck()
	}
	if g.active == 0 {
		g.leftPrimary = now
	}
	g.active, g.since = first, now
	return s, true
}

// allDown reports whether every destination is down, since the one in use is otherwise up.
func (g *Group) allDown() bool { return g.members[g.active].down }

// HasSpare reports whether a destination other than the one in use is up.
func (g *Group) HasSpare() bool {
	return slices.ContainsFunc(g.members[g.active+1:], func(m member) bool { return !m.down })
}

// Unreachable reports whether every destination has been tried, and none was ever reached.
func (g *Group) Unreachable() bool {
	return !slices.ContainsFunc(g.members, func(m member) bool { return m.reached || !m.unreached })
}

// Abandon switches to a spare destination, if there is one, without waiting for
// the one in use to fail.
func (g *Group) Abandon(now time.Time) (Switch, bool) {
	if g.HasSpare() {
		m := &g.members[g.active]
		m.markDown(now)
		m.nextProbe = now.Add(holdDown)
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
	if g.allDown() {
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

// SkipChecks forgets the checks that are due.
func (g *Group) SkipChecks() {
	for _, m := range g.members {
		m.SkipCheck()
	}
}

// Limit is that of the destination in use.
func (g *Group) Limit() Size { return g.Active().Limit() }

// ExpectBacklog has the destination in use start with small requests.
func (g *Group) ExpectBacklog() { g.Active().ExpectBacklog() }

// Usable returns the destinations that data may go to, other than as a probe: the
// one in use or, if all are down, all. They are given by index.
func (g *Group) Usable(yield func(int, *Destination) bool) {
	for i, m := range g.members {
		if (i == g.active || g.allDown()) && !yield(i, m.Destination) {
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
