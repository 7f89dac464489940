package schedule

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
)

const (
	// refusalsToBlame in a row rule out one bad replica among several that take turns. A
	// retryable status, or deferring the data, takes one more.
	refusalsToBlame = 2
	// unlikelyByChance is a run of refusals that chance seldom gives, even if half of all requests fail.
	// It is awaited for takingFor at most, since all later data waits too, and a flush may wait for that.
	unlikelyByChance = 8
	// blameAfter takes the place of a count after a hint, or no response.
	blameAfter = time.Minute
)

// A step is what follows if a request's data is to blame for its refusal.
type step uint8

const (
	takeApart step = iota
	startSearch
	// keepToLimit ends the test of a limit on size.
	keepToLimit
	nextSample
	halve
	deferItems
)

// A refusal is a failed request that may be sent again. Its methods change nothing.
type refusal struct {
	*Request
	result *wire.Result
	// run includes it.
	run  *run
	step step
	// firm says that a wait is not expected to end it, and erratic that the backend has lately
	// accepted data after such a refusal.
	firm, erratic bool
	// expected says that it is of a search's request, and of the kind, firm or not, that the
	// search is to explain.
	expected bool
	// risksOrder says that a wrong guess could make good points too late.
	risksOrder bool
}

// narrows reports whether its step only makes requests smaller. A wrong guess then costs a few
// requests, so the backend need not be checked.
func (f *refusal) narrows() bool {
	return f.step == keepToLimit || f.step == takeApart && f.firm || f.expected && f.step != deferItems
}

// enough reports whether the data has been refused often enough to be blamed.
func (f *refusal) enough(now time.Time) bool {
	need := refusalsToBlame
	switch {
	case f.result.PartlyStored:
		return false
	case now.Sub(f.run.since) >= blameAfter:
		return true
	case !f.firm && !f.narrows() && !f.expected && (f.result.Hint > 0 || f.result.NoAnswer):
		return false
	case f.risksOrder && f.run.streak < unlikelyByChance && now.Sub(f.run.since) < takingFor:
		return false
	case f.narrows():
		need = 1
	case !f.firm, f.step == deferItems:
		need++
	}
	if f.erratic {
		need += refusalsToBlame
	}
	return f.run.streak >= need
}

// single reports whether it is of one item of a search. The curve is for an overloaded backend,
// and one item overloads none.
func (f *refusal) single() bool { return f.expected && f.Size.Items == 1 }

// backoff returns the place on the curve at which its data waits, or zero for no wait.
func (f *refusal) backoff(atOnce bool) int {
	switch {
	case atOnce:
		return 0
	case !f.single():
		return f.run.failures + 1
	case f.firm: // its waits grow only with what a rate limit refuses
		return f.run.failures
	}
	return 1
}
