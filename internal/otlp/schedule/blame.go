package schedule

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/times"
)

// takingFor is how long an accepted request shows that the backend takes data.
const takingFor = 3 * time.Second

// A blamer decides whether a refusal is the data's fault, and if so takes the next step toward
// the items at fault.
type blamer struct {
	order     Order
	split     bool
	search    *search
	deferrals *deferrals
	deferred  deferredJudge
	standIns  *standIns
	canaries  *canaryClock
}

// refused takes a request's failure: it has the backend checked, blames the data, or has the
// request repeated. It returns the place on the curve at which the data waits, or zero.
func (b blamer) refused(r *Request, result *wire.Result, c *Completion, now time.Time) (backoff int) {
	run := r.Parts[0].Batch.failing()
	if run.awaitsCheck() { // at another destination
		return run.failures + 1
	}
	c.TooSoon = !result.Firm() && result.Reached() && b.followedFirmRefusal(r, run)
	checked := run.refused(r, result, now)
	if run.streak == 0 { // the backend is failing
		return run.failures + 1
	}
	f := &refusal{Request: r, result: result, run: run, firm: run.firm, erratic: r.evidence.Erratic(run.firm, now)}
	f.expected = b.search.made(r) && b.search.firm == f.firm
	f.step = b.stepAfter(f)
	f.risksOrder = b.risksOrder(f)

	switch enough, taking := f.enough(now), checked || b.showsTaking(f); {
	case !taking && !f.narrows() && (enough || f.firm && !r.probe && !f.erratic):
		b.check(f, c, now)
		return f.backoff(f.single())
	case enough:
		b.blame(f, c, now)
		return f.backoff(f.single() || f.firm || f.step == deferItems)
	default:
		c.Inconclusive = f.expected || f.firm && taking
		// Where bad data is common, a wait before each repeat would hold up the rest.
		common := f.expected || taking && (result.TooLarge || b.deferrals.Len() > 0)
		return f.backoff(f.firm && common && run.failures == 0)
	}
}

// check has the backend checked before the data goes again.
func (b blamer) check(f *refusal, c *Completion, now time.Time) {
	f.run.checking, c.Check, c.Inconclusive = f.evidence, true, f.expected
	if b.canaries.asked(f.result) { // so an outage may just have ended
		b.standIns.checks = 0
	}
	b.standIns.asked(f, now)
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

// risksOrder reports whether f may be chance, and its step would then let later points go first. Chance
// is suspected at an erratic backend and, since none has shown much by then, at the first deferral.
func (b blamer) risksOrder(f *refusal) bool {
	first := f.expected && b.deferrals.Len() == 0
	return b.order == StrictOrder && (f.step == deferItems && (f.erratic || first) || f.step == nextSample && f.erratic)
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
	case b.search.made(f.Request):
		return halve
	}
	return startSearch
}

func (b blamer) blame(f *refusal, c *Completion, now time.Time) {
	run, limit := f.run, &f.evidence.Limit
	c.DataAtFault = f.step == deferItems || f.firm && !f.narrows() && !f.result.TooLarge
	c.Inconclusive = !c.DataAtFault && (f.firm || f.expected)
	if f.Size.Items > 1 && f.step != keepToLimit && !f.result.TooLarge && !f.result.MaybeStored {
		// The backend may have kept the good part without saying so, and each time if it was firm.
		for n := 0; n == 0 || f.firm && n < run.streak; n++ {
			for i, part := range f.Parts {
				c.Outcomes[i].markStored(part)
			}
		}
	}
	if b.search.made(f.Request) {
		b.search.firm = f.firm // since a rate limit may have begun it
	}
	// The refusals of samples add up, but not with those of the first, which may be the only bad item.
	if f.step != nextSample || f.risksOrder && b.search.sample == 0 && b.search.end > 0 {
		run.streak = 0
	}
	switch f.step {
	case takeApart:
		limit.Suspect(f.Size, f.firm)
		f.takeApart()
	case startSearch:
		// A firm refusal may soon be explained, and must not take an earlier suspicion with it.
		if run.suspect = true; !f.firm || !limit.InDoubt() {
			limit.Suspect(f.Size, f.firm)
		}
	case keepToLimit:
		if c.LearnedLimit = limit.Refused(); c.LearnedLimit {
			b.deferred.release(b.deferrals.Front(), func(d *deferral) bool { return !d.sampled })
		}
	case nextSample:
		b.search.sampleRefused(f.scope)
	case halve:
		b.search.pieceRefused(f.Request)
	case deferItems:
		d := &deferral{Part: Part{f.Parts[0].Batch, f.scope}, sampled: f.Size.Items == 1}
		switch {
		case d.sampled:
			limit.Explained(f.firm)
		case b.split && d.Batch.delta: // so later batches go in smaller pieces in its place
			limit.Suspect(f.Size, f.firm)
		default:
			d.Range = d.Batch.inLine[0]
		}
		b.deferred.add(d, f.result, c, now)
	}
}
