package schedule

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/times"
)

const (
	// refusalsToBlame in a row rule out one bad replica among several that take turns. A
	// retryable status, or deferring the data, takes one more.
	refusalsToBlame = 2
	// erraticToDefer is unlikely by chance, even if half of all requests fail. Good data that is
	// deferred can lose its place in the order.
	erraticToDefer = 8
	// blameAfter takes the place of a count after a hint, or no response.
	blameAfter = time.Minute
	// takingFor is how long an accepted request shows that the backend takes data.
	takingFor = 3 * time.Second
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

// A refusal is a failed request that may be sent again.
type refusal struct {
	*Request
	result *wire.Result
	step   step
	// firm says that a wait is not expected to end it, and erratic that the backend has lately
	// accepted data after such a refusal.
	firm, erratic bool
	// searching says that it is a search's, and expected that it is also of the kind, firm or
	// not, that the search is to explain.
	searching, expected bool
}

// narrows reports whether its step only makes requests smaller. A wrong guess then costs a few
// requests, so the backend need not be checked.
func (f *refusal) narrows() bool {
	return f.step == keepToLimit || f.step == takeApart && f.firm || f.expected && f.step != deferItems
}

// enough reports whether the data has been refused often enough to be blamed.
func (f *refusal) enough(run *run, now time.Time) bool {
	need := refusalsToBlame
	switch {
	case f.result.PartlyStored:
		return false
	case now.Sub(run.since) >= blameAfter:
		return true
	case f.narrows():
		need = 1
	case !f.firm && !f.expected && (f.result.Hint > 0 || f.result.NoAnswer):
		return false
	case !f.firm, f.step == deferItems:
		need++
	}
	switch {
	case !f.erratic:
	case f.step == deferItems, f.step == nextSample:
		need = erraticToDefer
	case f.expected:
		need = refusalsToBlame
	default:
		need += refusalsToBlame
	}
	return run.streak >= need
}

// A blamer decides whether a refusal is the data's fault, and if so takes the next step toward
// the items at fault.
type blamer struct {
	split     bool
	search    *search
	deferrals *deferrals
	deferred  deferredJudge
	standIns  *standIns
	canaries  *canaryClock
}

// refused takes a request's failure. It reports whether what is left of the data should back off.
func (b blamer) refused(r *Request, result *wire.Result, c *Completion, now time.Time) (backOff bool) {
	batch := r.Parts[0].Batch
	run := batch.failing()
	if run.awaitsCheck() { // at another destination
		return true
	}
	c.TooSoon = !result.Firm() && result.Reached() && b.followedFirmRefusal(r, run)
	checked := run.refused(r, result, now)
	if run.streak == 0 && b.search.made(r) { // the backend is failing
		b.search.stop()
	}
	f := refusal{Request: r, result: result, firm: run.firm, erratic: r.evidence.Erratic(run.firm, now), searching: b.search.made(r)}
	f.expected = f.searching && b.search.firm == f.firm
	f.step = b.stepAfter(&f)

	// The curve is for an overloaded backend, and one item overloads none.
	small := f.expected && r.Size.Items == 1
	switch enough, taking := f.enough(run, now), checked || b.showsTaking(&f); {
	case run.streak == 0:
		backOff = true
	case !taking && !f.narrows() && (enough || f.firm && !f.searching && !r.probe && run.failures == 0):
		run.checking, backOff = r.evidence, !small
		c.Check, c.Thorough, c.Inconclusive = true, f.firm || f.searching || f.erratic, f.expected
		b.canaries.asked(result)
		b.standIns.asked(batch, result, now.Sub(r.started), now)
	case enough:
		b.blame(&f, c, now)
		backOff = !f.firm && !small && f.step != deferItems
		c.DataAtFault = f.step == deferItems || f.firm && !f.narrows() && !result.TooLarge
		c.Inconclusive = !c.DataAtFault && (f.firm || f.expected)
	default:
		// Where bad data is common, a wait before each repeat would hold up the rest.
		atOnce := f.expected || taking && (result.TooLarge || b.deferrals.Len() > 0)
		backOff, c.Inconclusive = !f.firm || !atOnce || run.failures > 0, f.expected || f.firm && taking
	}
	switch {
	case !backOff, small && !f.firm:
		run.failures = 0
	case small: // whose waits grow only with what a rate limit refuses
		run.failures--
	default:
		b.deferrals.oweTry() // in case the refusals end during the wait
	}
	return backOff
}

// followedFirmRefusal reports whether r came straight after a firm refusal: of a sample, of the
// same data, or of deferred data that was tried for the sake of order.
func (b blamer) followedFirmRefusal(r *Request, run *run) bool {
	ds := b.deferrals
	return b.search.made(r) && b.search.firm || run.streak > 0 && run.firm || ds.ordered && ds.rowFirst != nil && ds.firm
}

// showsTaking reports whether the backend can be seen to take other data, without a check. Not so
// after a retryable refusal, since a rate limit refuses just because of what it has accepted. A
// success from before the row shows nothing either.
func (b blamer) showsTaking(f *refusal) bool {
	since := times.Later(f.started.Add(-takingFor), b.deferrals.rowBegan())
	return f.firm && f.evidence.AcceptedSince(since) || f.result.TooLarge && f.step != deferItems
}

func (b blamer) stepAfter(f *refusal) step {
	first := f.Parts[0]
	switch divisible := f.divisible(b.split); {
	case divisible && f.evidence.Limit.Over(f.Size):
		return keepToLimit
	case f.shared():
		return takeApart
	case first.Hi < f.scope.Hi:
		return nextSample
	case !divisible, first.Batch.delta && !f.result.TooLarge, first.Batch.experiments >= maxExperiments:
		return deferItems
	case f.searching:
		return halve
	}
	return startSearch
}

func (b blamer) blame(f *refusal, c *Completion, now time.Time) {
	run, limit := f.Parts[0].Batch.run, &f.evidence.Limit
	if f.Size.Items > 1 && f.step != keepToLimit && !f.result.TooLarge && !f.result.MaybeStored {
		// The backend may have kept the good part without saying so, and each time if it was firm.
		for n := 0; n == 0 || f.firm && n < run.streak; n++ {
			for i, part := range f.Parts {
				c.Outcomes[i].markStored(part)
			}
		}
	}
	if f.searching {
		b.search.firm = f.firm // since a rate limit may have begun it
	}
	if f.step != nextSample { // whose refusals add up
		run.streak = 0
	}
	switch f.step {
	case takeApart:
		limit.Suspect(f.Size)
		f.takeApart()
	case startSearch:
		run.suspect = true
	case keepToLimit:
		if c.LearnedLimit = limit.Refused(); c.LearnedLimit {
			b.deferred.release(b.deferrals.Front(), func(d *deferral) bool { return !d.sampled && limit.Over(d.Batch.sizeOf(d.Range)) })
		}
	case nextSample:
		b.search.sampleRefused(f.scope)
	case halve:
		b.search.pieceRefused(f.Request)
	case deferItems:
		d := &deferral{Part: Part{f.Parts[0].Batch, f.scope}, sampled: f.Size.Items == 1}
		switch {
		case d.sampled:
			limit.Explained()
		case b.split && d.Batch.delta: // so later batches go in smaller pieces in its place
			limit.Suspect(f.Size)
		case b.split:
			d.Range, d.unsearched = d.Batch.inLine[0], true
		}
		b.deferred.add(d, f.result, c, now)
	}
}
