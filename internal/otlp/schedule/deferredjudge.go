package schedule

import (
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
	// leastDeferral gives a bad replica time to show itself. One that gets every other request
	// refuses good data between accepted requests too.
	leastDeferral = time.Second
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
	o.Failures, c.DataAtFault = 0, c.DataAtFault || !d.unexamined
	b.run = nil
	j.take(b, d.Range)
	d.at, d.verdict = now, result.Verdict
	ds.cause, ds.verdict, ds.lifted = result.Err, result.Verdict, false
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
		ds.countInARow(e, now)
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
	ds.tried = result.Verdict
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
	d.tries++
	strike := result.Reached() && d.accepted != ds.accepted
	if result.Reached() && result.Verdict != d.verdict {
		d.verdict, d.strikes = result.Verdict, 0
	}
	if strike {
		d.accepted, ds.cause = ds.accepted, result.Err
		if d.strikes++; d.strikes == 1 {
			d.since = now
		}
	}
	certain := result.Verdict == wire.BadData && !r.evidence.Erratic(wire.BadData, now) && (!d.whole || !r.evidence.Limit.InDoubt())
	switch {
	case strike && certain && !d.unexamined: // which costs only a few more requests
		ds.eager, ds.step = true, 0
		j.wait(now.Sub(r.started), now)
	case !r.owed || !now.Before(ds.notBefore):
		ds.eager = false
		j.wait(now.Sub(r.started), now)
	}
	switch {
	case strike && d.unexamined:
		middle := (d.Lo + d.Hi) / 2 // the search goes on, at the pace of deferred data
		j.replace(e, Range{Lo: d.Lo, Hi: middle}, Range{Lo: middle, Hi: d.Hi})
	case strike && d.strikes >= strikesToReject && result.Verdict != wire.NotNow && (certain && now.Sub(d.at) >= leastDeferral || now.Sub(d.since) >= backend.Memory):
		ds.remove(e)
		o.reject(d.Range, result, fmt.Errorf("refused again and again while other data was accepted: %w", result.Err))
	case j.policy.Exhausted(d.tries + refusalsToSuspect):
		ds.remove(e)
		o.exhaust(Ranges{d.Range}, result, d.Batch.attempts)
	}
}

// accepted settles what has passed after all. The rest of those items go back in line, as
// does younger deferred data that has never been refused between accepted requests.
func (j deferredJudge) accepted(e *list.Element, r *Request, result *wire.Result, o *Outcome, now time.Time) {
	ds, d, part := j.deferrals, deferralAt(e), r.Parts[0]
	o.deliver(part, int(min(max(result.Rejected, 0), int64(part.Items()))), result.Err)
	r.evidence.Limit.Accepted(r.Size, false, now)
	// Halves pass and fail by turns, which must not speed up the search.
	if ds.step = max(ds.step-2, 0); !d.unexamined {
		ds.step = 0
	}
	ds.eager = false
	j.wait(0, now)
	if d.unexamined {
		ds.remove(e)
		return
	}
	if d.strikes > 0 || d.Items() == part.Items() {
		r.evidence.ChangedItsMind(d.verdict, now)
	}
	ds.lifted = true
	j.release(e, func(other *deferral) bool { return other == d || other.strikes == 0 && !other.unexamined })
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
		if j.examination.batch == d.Batch {
			*j.examination = examination{} // whose items are no longer the first in line
		}
		j.deferrals.changed(d.Batch)
	}
}

// replace leaves only those pieces of a deferral.
func (j deferredJudge) replace(e *list.Element, pieces ...Range) {
	d := deferralAt(e)
	for _, items := range pieces {
		j.deferrals.add(&deferral{Part: Part{d.Batch, items}, unexamined: d.unexamined && items.Hi-items.Lo > 1, at: d.at, verdict: d.verdict})
	}
	j.deferrals.remove(e)
}
