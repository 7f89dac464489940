package view

import "github.com/holdfast/holdfast/telemetry"

const (
	// blip is how long a run of failures must last to be news. Without it the
	// headline of a busy program would flicker with each retry.
	blip = second
	// quietAfter is how long a run stands once its last wait is over. Without
	// it a name that is no longer called, or whose successes leave no spans,
	// would be failing for ever.
	quietAfter = minute
)

// A group is everything recorded under one name and component.
type group struct {
	label
	shelves map[shelfKey]*shelf
	used    uint64 // the store's revision at the latest span
	// troubled says that there has been a failure or a transition.
	troubled bool

	totals             map[telemetry.Outcome]int64 // of ended calls, kept or not
	lost               int64
	evicted            int64
	evictedTransitions bool
	run                run
}

type shelfKey struct {
	pool    *pool
	outcome telemetry.Outcome
}

// A run is failed attempts with no success between them.
type run struct{ since, expires millis }

func newGroup(l label) *group {
	return &group{label: l, shelves: make(map[shelfKey]*shelf), totals: make(map[telemetry.Outcome]int64)}
}

func (g *group) shelf(p *pool, outcome telemetry.Outcome) *shelf {
	key := shelfKey{p, outcome}
	s := g.shelves[key]
	if s == nil {
		s = p.newShelf(g)
		g.shelves[key] = s
	}
	return s
}

// countAttempt takes an attempt that has ended.
func (g *group) countAttempt(a *attempt) {
	switch {
	case !a.Failed:
		g.run = run{}
	case a.ErrorType != "canceled": // which says nothing about the other side
		if a.End > g.run.expires {
			g.run.since = a.End
		}
		g.run.expires = max(g.run.expires, a.End+a.Wait+quietAfter)
	}
}

// countCall takes a call that has ended.
func (g *group) countCall(c *call) {
	g.totals[c.Outcome]++
	g.lost += c.Lost
	if c.Outcome == telemetry.OutcomeRecovered {
		g.run = run{}
	}
}
