package view

import (
	"cmp"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	// minFailingTime is how long failures must last before a group counts as
	// failing. Without it the headline of a busy program would flicker with each
	// retry.
	minFailingTime = second
	// failingExpiry is how long a group still counts as failing once its last
	// wait is over. Without it a name that is no longer called, or whose
	// successes leave no spans, would be failing for ever.
	failingExpiry = minute
)

// A group is everything recorded under one name and component.
type group struct {
	label
	buckets map[bucketKey]*bucket
	used    uint64 // the store's revision at the latest span
	// troubled says that there has been a failure or a transition.
	troubled bool

	totals             map[telemetry.Outcome]int64 // of ended calls, kept or not
	lost               int64
	losses             []loss
	overBudget         overBudget
	evicted            int64
	evictedTransitions bool
	failures           failureRun
}

type bucketKey struct {
	pool    *pool
	outcome telemetry.Outcome
}

// overBudget counts the calls that a spent retry budget ended.
type overBudget struct {
	Calls   int64  `json:"calls"`
	First   millis `json:"first_ms"`
	Last    millis `json:"last_ms"`
	Summary string `json:"summary"` // filled in for a snapshot
}

// A failureRun is failed attempts with no success between them.
type failureRun struct {
	since, expires millis
	// message and code are the latest attempt's.
	message, code string
}

func newGroup(l label) *group {
	return &group{label: l, buckets: make(map[bucketKey]*bucket), totals: make(map[telemetry.Outcome]int64)}
}

func (g *group) bucket(p *pool, outcome telemetry.Outcome) *bucket {
	key := bucketKey{p, outcome}
	b := g.buckets[key]
	if b == nil {
		b = p.newBucket(g)
		g.buckets[key] = b
	}
	return b
}

// countAttempt counts an attempt that has ended.
func (g *group) countAttempt(a *attempt) {
	switch {
	case !a.Failed:
		g.failures = failureRun{}
	case a.ErrorType != "canceled": // a caller that left says nothing about the dependency
		if a.End > g.failures.expires {
			g.failures.since = a.End
		}
		g.failures.expires = max(g.failures.expires, a.End+a.Wait+failingExpiry)
		g.failures.message, g.failures.code = a.Error, a.StatusCode
	}
}

// countCall counts a call that has ended.
func (g *group) countCall(c *call) {
	g.totals[c.Outcome]++
	if c.Lost > 0 {
		g.lost, g.losses = g.lost+c.Lost, addLoss(g.losses, c)
	}
	if b := &g.overBudget; c.Outcome == telemetry.OutcomeOverBudget {
		b.Calls, b.First, b.Last = b.Calls+1, cmp.Or(b.First, c.End), c.End
	}
	if c.Outcome == telemetry.OutcomeRecovered {
		g.failures = failureRun{}
	}
}
