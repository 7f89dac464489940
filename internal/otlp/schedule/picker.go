package schedule

import (
	"cmp"
	"container/list"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// Order is how far a signal's batches may pass each other.
type Order uint8

const (
	// AnyOrder is for traces.
	AnyOrder Order = iota
	// OldestFirst is for logs, whose backends refuse records that are far behind
	// their newest.
	OldestFirst
	// StrictOrder is for metrics, whose backends refuse any point that is behind
	// its series.
	StrictOrder
)

const (
	// maxLead is how much younger than an unfinished batch of logs another may be,
	// and still be sent.
	maxLead = 15 * time.Second

	// A control request is sent once the oldest batch has had unclear answers for
	// controlAfter, or retryable ones for twice that. It carries one of the next
	// controlRange batches, which bounds the harm if the backend was at fault and
	// recovers between the two requests. After a retryable answer that is likelier,
	// so the batch must also be within controlLead of the oldest.
	controlAfter = 5 * time.Second
	controlRange = 16
	controlLead  = 5 * time.Minute
	// That recovery is the likelier the longer a probe takes to fail, and it costs
	// metrics their order. So their controls are controlSpacing times that long apart.
	controlSpacing    = 500
	maxControlSpacing = 5 * time.Minute
)

// A picker chooses the batch that begins the next request.
type picker struct {
	order   Order
	batches *list.List
	blame   *blame
	backlog *backlog
	horizon func() uint64

	// epoch voids every backoff when it changes.
	epoch int
	// hanging counts the requests in flight whose batch has timed out before.
	hanging int
	// newestAccepted is the highest ID that has been accepted.
	newestAccepted uint64
	// lastFailed is where the turn to be a probe has got to, if anywhere.
	lastFailed *list.Element
	// control, if not nil, follows a failure of the oldest batch to show whether
	// that batch or the backend is at fault. It is sent at controlAt or not at all,
	// since the backend may recover in any gap between the two.
	control   *Batch
	controlAt time.Time
}

// A candidate is a batch to send now or, failing that, when one will be ready.
type candidate struct {
	batch   *Batch
	readyAt time.Time
}

func (p *picker) next(room backend.Capacity, now time.Time) candidate {
	if p.control != nil && (p.control.state != Waiting || now.After(p.controlAt)) {
		p.control = nil
	}
	switch {
	case p.control != nil:
		return candidate{batch: p.control}
	case !room.Probe:
		return p.oldestReady(room, now)
	case p.order != AnyOrder:
		if b := p.oldestInLine(now); b != nil {
			var c candidate
			if p.ready(b, &c, now) {
				c.batch = b
			}
			return c
		}
	}
	return p.probeInTurn(now)
}

// ready reports whether b may be sent now. If it is backing off, c notes the end.
func (p *picker) ready(b *Batch, c *candidate, now time.Time) bool {
	if r := b.retry; b.state == Waiting && r != nil && r.epoch == p.epoch && now.Before(r.notBefore) {
		if c.readyAt.IsZero() || r.notBefore.Before(c.readyAt) {
			c.readyAt = r.notBefore
		}
		return false
	}
	return b.state == Waiting
}

// oldestReady chooses while the backend is healthy. Batches that keep failing must
// not crowd out the others: those that have timed out get half of the slots at
// most, and a suspect lets other data go between two of its tries.
func (p *picker) oldestReady(room backend.Capacity, now time.Time) (c candidate) {
	var oldest *Batch
	for b := range forward(p.batches.Front()) {
		if oldest != nil && !p.mayPass(b, oldest) || p.outOfTurn(b) {
			break
		}
		crowded := b.retry != nil && b.retry.timedOut && p.hanging >= max(room.Slots/2, 1)
		switch {
		case !p.ready(b, &c, now) || crowded:
		case b.retry == nil || !p.blame.suspects(&b.retry.history) || p.blame.acceptedSince(&b.retry.history):
			return candidate{batch: b}
		case c.batch == nil:
			c.batch = b
		}
		if oldest == nil && !p.overtaken(b, now) {
			oldest = b
		}
	}
	return c
}

// outOfTurn reports whether b must wait for older batches that are still to be added.
func (p *picker) outOfTurn(b *Batch) bool { return p.order != AnyOrder && b.ID > p.horizon() }

// mayPass reports whether b may be sent while oldest is unfinished.
func (p *picker) mayPass(b, oldest *Batch) bool {
	return p.order == AnyOrder || p.order == OldestFirst && !p.backlog.serial() && b.Born.Sub(oldest.Born) <= maxLead
}

// overtaken reports whether b has lost its place in line: it has been failing for a
// while, and a younger batch has been accepted.
func (p *picker) overtaken(b *Batch, now time.Time) bool {
	return b.retry != nil && b.ID < p.newestAccepted && now.Sub(b.retry.since) >= controlAfter
}

// oldestInLine returns the oldest batch that has not been overtaken, if any.
func (p *picker) oldestInLine(now time.Time) *Batch {
	for b := range forward(p.batches.Front()) {
		if !p.overtaken(b, now) {
			return b
		}
	}
	return nil
}

// probeInTurn chooses a probe where order does not matter. Batches that have not
// failed go first, and the others take turns.
func (p *picker) probeInTurn(now time.Time) (c candidate) {
	var e *list.Element
	if p.lastFailed != nil {
		e = p.lastFailed.Next()
	}
	for range p.batches.Len() {
		e = cmp.Or(e, p.batches.Front())
		switch b := e.Value.(*Batch); {
		case !p.ready(b, &c, now):
		case b.retry == nil && !b.Background:
			return candidate{batch: b}
		case c.batch == nil || c.batch.Background && !b.Background:
			c.batch = b
		}
		e = e.Next()
	}
	return c
}

// planControl decides whether a control request follows a probe of b that has
// failed. The control is the oldest batch in range that has failed least alone.
func (p *picker) planControl(b *Batch, r *wire.Result, took time.Duration, now time.Time) bool {
	failing, unclear := now.Sub(b.retry.since), r.Verdict == wire.Unclear
	switch {
	case p.order == AnyOrder, b != p.oldestInLine(now):
		return false
	case unclear && failing < controlAfter, !unclear && (p.order == StrictOrder || failing < 2*controlAfter):
		return false
	case p.order == StrictOrder && p.controlAt.After(b.retry.since) && now.Sub(p.controlAt) < min(controlSpacing*took, maxControlSpacing):
		return false
	}
	seen := 0
	for next := range forward(b.place.Next()) {
		seen++
		if seen > controlRange || !unclear && next.Born.Sub(b.Born) > controlLead {
			break
		}
		if next.state == Waiting && (p.control == nil || next.failuresAlone() < p.control.failuresAlone()) {
			p.control, p.controlAt = next, now
		}
	}
	return p.control != nil
}

// remove takes a finished batch out of the list.
func (p *picker) remove(b *Batch) {
	if p.lastFailed == b.place {
		p.lastFailed = b.place.Prev()
	}
	p.batches.Remove(b.place)
	b.place = nil
}
