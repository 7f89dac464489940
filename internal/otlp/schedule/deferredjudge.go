package schedule

import (
	"cmp"
	"container/list"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/resilience"
)

const (
	// strikesToReject is how often deferred data must be refused between accepted requests.
	strikesToReject = 3
	// A try of deferred data is followed by a wait of at least this many times its
	// duration, so that data which hangs leaves the connection to the rest.
	trySpacing = 10
)

// A deferredJudge defers data, and decides what the results of its tries mean.
type deferredJudge struct {
	settler
	policy resilience.Retry
}

// add defers items that are in line. Where nothing can wait, it gives them up.
func (j deferredJudge) add(d *deferral, result *wire.Result, c *Completion, now time.Time) {
	b, ds, o := d.Batch, j.deferrals, &c.Outcomes[0]
	j.take(b, d.Range)
	d.at, d.verdict = now, result.Verdict
	ds.cause, ds.firm, ds.lifted = result.Err, result.Firm(), false
	if ds.changed == nil {
		o.exhaust(Ranges{d.Range}, result, b.attempts)
		ds.inARow++
		return
	}
	if ds.Len() == 0 {
		j.wait(0, now)
	}
	e := ds.add(d)
	if o.Deferred = d.Items(); !b.Own {
		ds.inARow, ds.rowFirst = ds.inARow+1, cmp.Or(ds.rowFirst, e)
	}
	if ds.ordered && !ds.firm { // since the next batch is sampled at once, and may be refused too
		ds.lineResumes = now.Add(j.policy.Delay(ds.inARow))
	}
	ds.oweTry()
	ds.changed(b)
}

// wait sets the next try one step further along the curve.
func (j deferredJudge) wait(took time.Duration, now time.Time) {
	if step := j.deferrals.step; step == 0 || j.policy.Delay(step+1) > j.policy.Delay(step) {
		j.deferrals.step++
	}
	j.deferrals.notBefore = now.Add(max(j.policy.Delay(j.deferrals.step), trySpacing*took))
}

func (j deferredJudge) complete(r *Request, result *wire.Result, c *Completion, now time.Time) {
	ds, o := j.deferrals, &c.Outcomes[0]
	c.Inconclusive = result.Verdict != wire.Accepted && (result.Reached() || result.Unsent)
	e := ds.trying
	if e == nil { // it has been dropped meanwhile
		return
	}
	d := deferralAt(e)
	if result.Verdict == wire.Accepted {
		j.accepted(e, r, result, o, now)
		return
	}
	if tried := r.Parts[0].Range; result.Final {
		j.replace(e, Ranges{d.Range}.Without(Ranges{tried})...)
		o.reject(tried, result, result.Err)
		return
	}
	erratic := r.evidence.Erratic(result.Firm(), now)
	if d.tries++; erratic && d.tries%2 == 1 && !r.owed {
		ds.turn = e // or a bad replica could get all of its turns
	}
	strike := result.Reached() && d.accepted != ds.accepted && ds.acceptedBy == r.evidence
	if result.Reached() && result.Verdict != d.verdict {
		d.verdict, d.strikes, c.TooSoon = result.Verdict, 0, !result.Firm()
	}
	if strike {
		d.accepted, ds.cause = ds.accepted, result.Err
		if d.strikes++; d.strikes == 1 {
			d.since = now
		}
	}
	// Three strikes settle it if the backend blames the data, and nothing else may explain that.
	certain := result.Verdict == wire.BadData && !erratic && (d.sampled || !ds.unsearched(d) && !r.evidence.Limit.InDoubt())
	if strike && certain { // which costs only a few more requests
		ds.step = 0
	}
	if strike || !r.owed {
		ds.eager = strike && certain
		j.wait(now.Sub(r.started), now)
	}
	switch {
	case d.Items() == 1 && !d.sampled:
		d.sampled = true
	case ds.unsearched(d) && result.Reached():
		middle := (d.Lo + d.Hi) / 2 // the search goes on, at the pace of deferred data
		j.replace(e, Range{Lo: d.Lo, Hi: middle}, Range{Lo: middle, Hi: d.Hi})
	case strike && d.strikes >= strikesToReject && result.Verdict != wire.NotNow && (certain || now.Sub(d.since) >= backend.Memory):
		ds.remove(e)
		o.reject(d.Range, result, fmt.Errorf("refused again and again while other data was accepted: %w", result.Err))
	case j.policy.Exhausted(d.tries + refusalsToBlame):
		ds.remove(e)
		o.exhaust(Ranges{d.Range}, result, d.Batch.attempts)
	}
}

// accepted settles what has passed after all. The rest of those items go back in line, as
// does younger deferred data that has never been refused between accepted requests.
func (j deferredJudge) accepted(e *list.Element, r *Request, result *wire.Result, o *Outcome, now time.Time) {
	ds, d, part := j.deferrals, deferralAt(e), r.Parts[0]
	o.deliver(part, int(min(max(result.Rejected, 0), int64(part.Items()))), result.Err)
	r.evidence.Limit.Accepted(r.Size)
	if ds.eager = false; ds.unsearched(d) { // whose halves pass and fail by turns, which must not reset the curve
		ds.notBefore = now
		ds.remove(e)
		return
	}
	ds.step = 0
	j.wait(0, now)
	if d.strikes > 0 || d.Items() == part.Items() {
		r.evidence.ChangedItsMind(d.verdict != wire.NotNow, now)
	}
	ds.lifted = true
	j.release(e, func(other *deferral) bool { return other == d || other.strikes == 0 && !ds.unsearched(other) })
	j.take(d.Batch, part.Range)
}

// release puts back in line the deferred data from e on that is chosen.
func (j deferredJudge) release(e *list.Element, chosen func(*deferral) bool) {
	var next *list.Element
	for ; e != nil; e = next {
		d := deferralAt(e)
		if next = e.Next(); !chosen(d) || d.Batch.sending {
			continue
		}
		j.deferrals.remove(e)
		if d.Batch.inLine.Add(d.Range); d.Batch.place == nil {
			j.line.insert(d.Batch)
		}
		if j.search.batch == d.Batch {
			j.search.stop() // whose items are no longer the first in line
		}
		j.deferrals.changed(d.Batch)
	}
}

// replace leaves only those pieces of a deferral.
func (j deferredJudge) replace(e *list.Element, pieces ...Range) {
	d := deferralAt(e)
	for _, items := range pieces {
		j.deferrals.add(&deferral{Part: Part{d.Batch, items}, sampled: d.sampled, at: d.at, verdict: d.verdict})
	}
	j.deferrals.remove(e)
}
