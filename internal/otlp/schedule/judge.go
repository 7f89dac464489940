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
	split    bool
	picker   *picker
	standIns *standIns
	deferred deferredJudge
	// lastFirm is the time of the latest refusal that was not retryable.
	lastFirm time.Time
}

func newJudge(cfg Config, l *line, ds *deferrals, e *examination, p *picker, s *standIns) judge {
	settler := settler{l, ds, e}
	return judge{settler: settler, policy: cfg.Policy, split: cfg.Split, picker: p, standIns: s, deferred: deferredJudge{settler, cfg.Policy}}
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
	if r.purpose == standIn {
		j.standIns.checked(true, result.Verdict == wire.Accepted)
	}
	switch {
	case r.purpose == deferredTry:
		j.deferred.complete(r, result, &c, now)
	case result.Verdict == wire.Accepted:
		j.accepted(r, result, &c, now)
	case result.PartlyStored && result.Final:
		j.reject(r, result, &c)
	case r.purpose == standIn, slices.ContainsFunc(r.Parts, func(p Part) bool { return p.Batch.place == nil }):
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
		j.deferrals.dataAccepted(now)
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
	if b.run == nil {
		b.run = new(run)
	}
	b.maxGroup, b.run.notBefore, b.run.epoch = 1, now.Add(j.policy.Delay(times+1)), j.picker.epoch
}

func (j *judge) accepted(r *Request, result *wire.Result, c *Completion, now time.Time) {
	first, overload := r.Parts[0], j.examination.overload
	if b, run := first.Batch, first.Batch.run; run != nil && run.streak > 0 && run.items.Lo == first.Lo {
		if run.among <= r.Size.Items {
			r.evidence.ChangedItsMind(run.verdict, now)
		} else if refused := b.sizeOf(run.items); refused.Items == run.among && r.purpose != experiment {
			// Flow control has made the request smaller, which is as good as an experiment.
			r.evidence.Limit.Divided(refused, false, false, now)
			b.dividedUpTo = run.items.Hi
		}
	}
	r.evidence.Limit.Accepted(r.Size, r.purpose == experiment || first.Batch.maxGroup > 0 || first.Lo < first.Batch.dividedUpTo, now)
	// A partial success does not say whose items it rejects.
	rejected := max(result.Rejected, 0)
	for i, part := range r.Parts {
		if b := part.Batch; b.place != nil {
			share := min(rejected, int64(part.Items()))
			rejected, b.run = rejected-share, nil
			if r.purpose != standIn {
				j.picker.newestAccepted, j.picker.acceptedTime = max(j.picker.newestAccepted, b.ID), b.Time
			}
			j.take(b, part.Range)
			c.Outcomes[i].deliver(part, int(share), result.Err)
		}
	}
	// An overloaded backend takes a small request, and would be sent a backlog for it.
	c.Inconclusive = r.purpose == experiment && overload && j.examination.batch != nil
	if r.probe && !c.Inconclusive && r.purpose != standIn {
		j.picker.epoch++ // the backend is back, and the oldest should go before anything younger
		j.standIns.last = time.Time{}
	}
}

// refused handles what a response says outright, and leaves the rest to experiments.
func (j *judge) refused(r *Request, result *wire.Result, c *Completion, now time.Time) {
	first := r.Parts[0]
	divisible := r.shared() || j.split && first.Items() > 1
	final := result.Final
	if result.PartlyStored {
		since := now
		if run := first.Batch.run; run != nil && run.streak > 0 {
			since = run.since
		}
		final = r.evidence.PartlyStoresForGood(since, now)
	}
	if divisible && result.Reached() && !result.PartlyStored && (!final || result.TooLarge) {
		if c.Inconclusive, c.LearnedLimit = r.evidence.Limit.Refused(r.Size); c.Inconclusive {
			j.overLimit(r, c)
			return
		}
	}
	switch {
	case divisible && result.TooLarge, r.shared() && final && !result.PartlyStored:
		c.Inconclusive = true
		j.divide(r, result, c, now)
	case final:
		j.reject(r, result, c)
	default:
		j.failed(r, result, c, now)
	}
}

// reject gives up the items of a request that must not be sent again.
func (j *judge) reject(r *Request, result *wire.Result, c *Completion) {
	c.Inconclusive, c.DataAtFault = result.Unsent, result.Verdict != wire.Unclear
	for i, part := range r.Parts {
		if part.Batch.place != nil {
			part.Batch.run = nil
			j.take(part.Batch, part.Range)
			c.Outcomes[i].reject(part.Range, result, result.Err)
		}
	}
}

// overLimit has the items of a request go again, within the backend's limit.
func (j *judge) overLimit(r *Request, c *Completion) {
	if r.purpose == experiment {
		*j.examination = examination{}
	}
	if !c.LearnedLimit {
		return
	}
	for b := range j.line.oldestFirst() {
		if b.suspect() && r.evidence.Limit.Over(b.sizeOf(b.run.items)) {
			b.run = nil
		}
	}
	j.deferred.release(j.deferrals.Front(), func(d *deferral) bool {
		return (d.whole || d.unexamined) && r.evidence.Limit.Over(d.Batch.sizeOf(d.Range))
	})
}

// failed has a request's batches back off. If the backend takes other data and has
// refused this often enough, it takes the next step in finding the fault.
func (j *judge) failed(r *Request, result *wire.Result, c *Completion, now time.Time) {
	first, taking, retryable := r.Parts[0], false, result.Verdict == wire.NotNow
	if !retryable {
		j.lastFirm = now
	}
	// A backend that has lately refused data with a status that is not retryable would have
	// used that here too, if the data were to blame.
	aboutData := result.Reached() && (!retryable || result.PartlyStored || now.Sub(j.lastFirm) >= suspectAfter)
	for i, part := range slices.Backward(r.Parts) {
		b := part.Batch
		if b.run == nil {
			b.run = new(run)
		}
		b.run.failed(result)
		taking = aboutData && b.run.refused(r, part.Range, result, j.deferrals.since, now)
		o := &c.Outcomes[i]
		o.Failures, o.Backoff = b.run.failures, j.policy.Delay(b.run.failures)
		b.run.notBefore, b.run.at, b.run.epoch = now.Add(o.Backoff), r.evidence, j.picker.epoch
		if r.shared() && result.TimedOut && j.picker.order != StrictOrder {
			b.maxGroup = 1 // waiting until it is suspect would hold up all of them for a minute
		}
	}
	run := first.Batch.run
	if j.policy.Exhausted(run.failures) {
		j.exhausted(r, result, c)
		return
	}
	if !aboutData {
		if r.purpose == experiment {
			first.Batch.experiments--
		}
		j.lineWaits(r, result, now)
		return
	}
	left := run.refusalsLeft(result, r.evidence, r.purpose == experiment, now)
	if r.purpose == experiment {
		j.examination.overload = retryable
		if j.examination.sampling() || first.Items() > 1 {
			left = 0
			if !j.examination.sampling() && r.evidence.Erratic(result.Verdict, now) {
				left = refusalsToSuspect - run.streak // or a bad replica would halve every piece to the end
			}
			// Until something is to be deferred, a wrong guess costs only a step of the curve.
			taking = taking || retryable && !j.examination.lastSample()
		}
	}
	switch {
	case result.PartlyStored || left > 1:
	case !taking:
		c.Check, run.checked = true, true
		j.standIns.asked(first.Batch, result, now.Sub(r.started), now)
	case left <= 0:
		c.DataAtFault = !retryable
		j.divide(r, result, c, now)
	}
	// Where bad data is common, waiting for the curve each time would hold up the rest.
	if atOnce := c.DataAtFault || taking && left > 0 && !retryable && j.deferrals.Len() > 0; !atOnce {
		if !taking || !result.Throttled { // or the try could use up a rate limit
			j.lineWaits(r, result, now)
		}
		return
	}
	c.Inconclusive = !c.DataAtFault
	for i, part := range r.Parts {
		if part.Batch.run != nil {
			part.Batch.run.notBefore, c.Outcomes[i].Failures = now, 0
		}
	}
}

// lineWaits has deferred data tried first after a backoff, in case the refusals have ended
// by then. That is needless if the backend refuses the line and the deferred data in
// different ways, and could starve the line if it takes only every other request.
func (j *judge) lineWaits(r *Request, result *wire.Result, now time.Time) {
	if ds := j.deferrals; ds.tried == result.Verdict && !r.evidence.Erratic(result.Verdict, now) || ds.tried == wire.Accepted {
		ds.oweTry()
	}
	j.deferrals.tried = wire.Accepted
}

// exhausted gives up a request whose batch has had all of its tries.
func (j *judge) exhausted(r *Request, result *wire.Result, c *Completion) {
	for i, part := range r.Parts {
		b, items := part.Batch, Ranges{part.Range}
		if result.Verdict != wire.BadData {
			items = slices.Clone(b.inLine)
		}
		c.Outcomes[i].Failures = 0
		c.Outcomes[i].exhaust(items, result, b.run.failures)
		b.run = nil
		for _, lost := range items {
			j.take(b, lost)
		}
	}
	c.DataAtFault = result.Verdict == wire.BadData
}

// divide takes one step from a refused request toward the items at fault.
func (j *judge) divide(r *Request, result *wire.Result, c *Completion, now time.Time) {
	first, exam := r.Parts[0], j.examination
	b, forSize := first.Batch, result.TooLarge
	if r.Size.Items > 1 && !forSize && !result.Final && !result.MaybeStored {
		// The backend may have kept the good part each time, without saying so.
		for i, part := range r.Parts {
			for range max(part.Batch.run.firm, 1) {
				c.Outcomes[i].markStored(part)
			}
		}
	}
	whole := !r.shared() && (!j.split || b.delta && !forSize)
	if r.Size.Items > 1 && !result.Unsent && j.split {
		r.evidence.Limit.Divided(r.Size, forSize, whole, now)
	}
	if b.run == nil || forSize && r.Size.Items > 1 && !whole {
		b.run = &run{items: first.Range}
	}
	switch b.run.restart(); {
	case r.shared():
		for _, part := range r.Parts {
			if part.Batch.maxGroup = 1; forSize {
				part.Batch.maxGroup = (len(r.Parts) + 1) / 2
			}
			if part.Batch != b {
				part.Batch.run = nil
			}
		}
	case result.Final: // for its size, so there is nothing else to look for
		b.cut((first.Lo + first.Hi) / 2)
	case r.purpose == experiment && exam.sampling() && !exam.lastSample():
		exam.sampleRefused(first.Range)
	case r.purpose == experiment && exam.sampling():
		r.evidence.Limit.Explained()
		j.deferred.add(&deferral{Part: Part{b, exam.scope}}, result, c, now)
	case first.Items() == 1:
		r.evidence.Limit.Explained()
		j.deferred.add(&deferral{Part: first}, result, c, now)
	case whole:
		j.deferred.add(&deferral{Part: first, whole: true}, result, c, now)
	case r.purpose != experiment:
		b.run.suspect, b.run.items = true, first.Range
	case !exam.halve(first.Range):
		j.deferred.add(&deferral{Part: first, unexamined: true}, result, c, now)
	}
}
