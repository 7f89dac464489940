package schedule

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/resilience"
)

// A judge decides what a request's result means. Its exported methods are the Scheduler's.
type judge struct {
	settler
	policy   resilience.Retry
	picker   *picker
	standIns *standIns
	blamer   blamer
	deferred deferredJudge
}

// Return makes the data of a request wait again, with nothing held against it.
func (j *judge) Return(r *Request, result *wire.Result) []Outcome {
	if r.mayHang {
		j.picker.hanging--
	}
	if r.purpose == deferredTry {
		j.deferrals.inFlight, j.deferrals.holding = false, false
	}
	outcomes := make([]Outcome, len(r.Parts))
	for i, part := range r.Parts {
		b := part.Batch
		b.sending, b.delta = false, b.delta || r.HasDelta
		if result.MaybeStored || result.Verdict == wire.Accepted && len(b.maybeStored) > 0 {
			outcomes[i].markStored(part)
		}
	}
	return outcomes
}

// Complete applies a request's result. A batch that was dropped while it was being sent
// is left as it is.
func (j *judge) Complete(r *Request, result *wire.Result, now time.Time) Completion {
	c := Completion{Outcomes: j.Return(r, result)}
	switch {
	case r.purpose == deferredTry:
		j.deferred.complete(r, result, &c, now)
	case result.Verdict == wire.Accepted:
		j.accepted(r, result, &c, now)
	case result.PartlyStored && result.Final:
		j.reject(r, result, &c)
	case r.purpose == standIn:
		j.standIns.refused(now)
	case slices.ContainsFunc(r.Parts, func(p Part) bool { return p.Batch.place == nil }):
	default:
		j.refused(r, result, &c, now)
	}
	for i, o := range c.Outcomes {
		switch b := r.Parts[i].Batch; {
		case b.Own, r.purpose == standIn:
		case o.Delivered > 0:
			c.Took = true
		case r.purpose != deferredTry && result.Reached() && (o.Deferred > 0 || o.Loss.Items > 0 && result.Verdict != wire.NotNow) && b.ID >= j.picker.newestAccepted:
			c.Refused = b.ID
		}
	}
	if c.Took {
		j.deferrals.dataAccepted(r.evidence)
	}
	return c
}

// Postpone makes a waiting batch back off for a fault on this side, which costs
// it none of its tries. That fault has come that many times in a row.
func (j *judge) Postpone(b *Batch, times int, now time.Time) {
	if b.place == nil { // it is deferred, and has a wait of its own
		j.deferred.wait(0, now)
		return
	}
	b.sendAlone()
	run := b.failing()
	run.notBefore, run.epoch = now.Add(j.policy.Delay(times+1)), j.picker.epoch
}

func (j *judge) accepted(r *Request, result *wire.Result, c *Completion, now time.Time) {
	first, run := r.Parts[0], r.Parts[0].Batch.run
	switch {
	case run == nil, run.streak == 0, run.first != first.Lo, r.purpose == standIn:
	case run.size.Items <= r.Size.Items:
		r.evidence.ChangedItsMind(run.firm, now)
	case run.streak > 1: // flow control has made the request smaller, which is as good as halving it
		r.evidence.Limit.Suspect(run.size, run.firm)
	}
	r.evidence.Limit.Accepted(r.Size)
	// A partial success does not say whose items it rejects.
	rejected := max(result.Rejected, 0)
	for i, part := range r.Parts {
		if b := part.Batch; b.place != nil {
			share := min(rejected, int64(part.Items()))
			rejected, b.run = rejected-share, nil
			if r.purpose != standIn {
				j.picker.newestAccepted, j.picker.acceptedTime = max(j.picker.newestAccepted, b.ID), b.Time
			}
			j.line.take(b, part.Range)
			c.Outcomes[i].deliver(part, int(share), result.Err)
		}
	}
	if j.search.batch == first.Batch {
		// An overloaded backend takes a small request, and must not be sent a backlog for it.
		overload := !j.search.firm
		j.search.accepted(r)
		c.Inconclusive = overload && (j.search.batch != nil || r.Size.Items == 1)
	} else {
		first.Batch.maxItems = min(2*first.Batch.maxItems, first.Batch.Items)
	}
	if r.probe && !c.Inconclusive && r.purpose != standIn {
		j.picker.epoch++ // the backend is back, and the oldest should go before anything younger
		j.standIns.last = time.Time{}
	}
}

// refused handles what a response says outright, and leaves the rest to experiments.
func (j *judge) refused(r *Request, result *wire.Result, c *Completion, now time.Time) {
	first, final := r.Parts[0], result.Final
	if result.PartlyStored {
		since := now
		if run := first.Batch.run; run != nil && run.streak > 0 {
			since = run.since
		}
		final = final || r.evidence.PartlyStoresForGood(since, now)
	}
	switch {
	case !final:
		j.backOff(r, result, j.blamer.refused(r, result, c, now), c, now)
	case result.TooLarge && r.divisible(j.blamer.split):
		c.Inconclusive = true
		for _, part := range r.Parts {
			part.Batch.maxItems = (r.Size.Items + 1) / 2
		}
		if r.evidence.Limit.Over(r.Size) {
			c.LearnedLimit = result.Reached() && r.evidence.Limit.Refused()
		} else if result.Reached() {
			r.evidence.Limit.Suspect(r.Size, true)
		}
	case r.shared() && !result.PartlyStored:
		c.Inconclusive = true
		r.takeApart()
	default:
		j.reject(r, result, c)
	}
}

// reject gives up the items of a request that must not be sent again.
func (j *judge) reject(r *Request, result *wire.Result, c *Completion) {
	c.Inconclusive, c.DataAtFault = result.Unsent, result.Verdict != wire.Unclear
	if result.TooLarge {
		r.evidence.Limit.Explained(true)
	}
	for i, part := range r.Parts {
		if part.Batch.place != nil {
			j.take(part.Batch, part.Range)
			c.Outcomes[i].reject(part.Range, result, result.Err)
			if result.TooLarge { // as the next item may be, which would take as many halvings to show
				part.Batch.maxItems = 1
			}
		}
	}
}

// backOff has the batches of a failed request wait, the first at that place on the curve, or
// gives them up.
func (j *judge) backOff(r *Request, result *wire.Result, place int, c *Completion, now time.Time) {
	if place == 0 {
		if run := r.Parts[0].Batch.run; run != nil {
			run.failures = 0
		}
		return
	}
	for i, part := range r.Parts {
		run, o := part.Batch.failing(), &c.Outcomes[i]
		if run.failures++; i == 0 {
			run.failures = place
		}
		o.Failures, o.Backoff = run.failures, j.policy.Delay(run.failures)
		run.notBefore, run.at, run.epoch, run.timedOut = now.Add(o.Backoff), r.evidence, j.picker.epoch, result.TimedOut
		if r.shared() && result.TimedOut && j.picker.order != StrictOrder {
			part.Batch.sendAlone() // waiting until it is blamed would hold up all of them for a minute
		}
	}
	j.deferrals.oweTry() // in case the refusals end during the wait
	if j.policy.Exhausted(place) {
		j.exhausted(r, result, place, c)
	}
}

// exhausted gives up a request whose batch has had all of its tries.
func (j *judge) exhausted(r *Request, result *wire.Result, failures int, c *Completion) {
	for i, part := range r.Parts {
		b, items := part.Batch, Ranges{part.Range}
		if result.Verdict != wire.BadData {
			items = slices.Clone(b.inLine)
		}
		c.Outcomes[i].Failures = 0
		c.Outcomes[i].exhaust(items, result, failures)
		for _, lost := range items {
			j.take(b, lost)
		}
	}
	c.DataAtFault, c.Check = result.Verdict == wire.BadData, false
}
