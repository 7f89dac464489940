package schedule

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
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

// maxLead is how much younger than an unfinished batch of logs another may be, and still
// be sent. That goes for when they were exported, and for their records' own times.
const maxLead = 15 * time.Second

// A picker chooses the batch in line that begins the next request.
type picker struct {
	order       Order
	line        *line
	backlog     *backlog
	examination *examination
	deferrals   *deferrals
	split       bool
	horizon     func() uint64
	readable    func(*Batch) bool

	// epoch voids every backoff when it changes.
	epoch int
	// hanging counts the requests in flight whose batch has timed out before.
	hanging int
	// newestAccepted is the highest ID that has been accepted, and acceptedTime the Time of
	// the batch that was accepted last.
	newestAccepted uint64
	acceptedTime   time.Time
	// probedOldest says that the latest probe was the oldest batch.
	probedOldest bool
}

// A candidate is a batch to send now or, failing that, when one will be ready.
type candidate struct {
	batch *Batch
	// passes is the unfinished batch that it goes ahead of, if any.
	passes  *Batch
	readyAt time.Time
}

// next returns the oldest batch that is ready. Those that have timed out get half of the
// slots at most, so that they cannot crowd out the others.
func (p *picker) next(room backend.Capacity, now time.Time) (c candidate) {
	var own, examined *Batch
	for b := range p.line.oldestFirst() {
		if c.passes != nil && !p.mayPass(b, c.passes) || p.outOfTurn(b) {
			break
		}
		switch {
		case p.awaitsExamination(b):
			examined = p.examination.batch
		case !p.ready(b, room, &c, now), b.timedOut() && p.hanging >= max(room.Slots/2, 1):
		case room.Probe && b.Own: // whose requests make no spans
			own = cmp.Or(own, b)
		case room.Probe && p.probedOldest && !p.examination.passedOver:
			c.batch = cmp.Or(p.untriedProbe(b), b)
			return c
		default:
			c.batch = b
			return c
		}
		if c.passes == nil && !p.overtaken(b) {
			c.passes = b
		}
	}
	if c.batch = own; examined != nil && p.ready(examined, room, &c, now) {
		c.batch, c.passes = examined, nil // it is what the older ones wait for
	}
	return c
}

// needsExamination reports whether the next request of b is an experiment. A batch of logs
// or metrics is examined before it is sent if those before it were all refused. That takes
// fewer requests, and if the refusals end just then, only one item goes out of order.
func (p *picker) needsExamination(b *Batch) bool {
	return b == p.examination.batch || b.suspect() || p.order != AnyOrder && p.split && p.deferrals.inARow >= 2 && b.experiments == 0
}

func (p *picker) awaitsExamination(b *Batch) bool {
	return p.examination.batch != nil && b != p.examination.batch && p.needsExamination(b)
}

// sent notes the batch that begins a request.
func (p *picker) sent(b *Batch, probe bool) {
	p.probedOldest = probe && b.place == p.line.Front()
	if e := p.examination; e.batch != nil && e.batch != b {
		e.passedOver = probe
	}
}

// ready reports whether b may be sent now. If it is backing off, c notes the end.
func (p *picker) ready(b *Batch, room backend.Capacity, c *candidate, now time.Time) bool {
	r := b.run
	switch {
	case b.sending, p.unreadable(b):
		return false
	case r == nil || r.epoch != p.epoch || room.Probe && r.at != room.Evidence || !now.Before(r.notBefore):
		return true
	case c.readyAt.IsZero() || r.notBefore.Before(c.readyAt):
		c.readyAt = r.notBefore
	}
	return false
}

func (p *picker) unreadable(b *Batch) bool { return p.readable != nil && !p.readable(b) }

// untriedProbe returns the newest batch that may be a probe in place of oldest, or nil.
// That finds a working backend sooner than a check does, where order allows.
func (p *picker) untriedProbe(oldest *Batch) *Batch {
	if p.order == StrictOrder || p.order == OldestFirst && !oldest.timedOut() {
		return nil
	}
	for b := range p.line.newestFirst() {
		untried := b.run == nil && !b.sending && !b.Own && !p.needsExamination(b)
		if untried && !p.unreadable(b) && (p.order == AnyOrder || !p.outOfTurn(b) && p.withinLead(b, oldest)) {
			return b
		}
	}
	return nil
}

// outOfTurn reports whether b must wait for older batches that are still to be added.
func (p *picker) outOfTurn(b *Batch) bool { return p.order != AnyOrder && b.ID > p.horizon() }

// mayPass reports whether b may be sent while oldest is unfinished.
func (p *picker) mayPass(b, oldest *Batch) bool {
	return p.order == AnyOrder || p.order == OldestFirst && !p.backlog.serial() && p.withinLead(b, oldest)
}

func (p *picker) withinLead(b, oldest *Batch) bool {
	latest := p.latestToPass(oldest)
	return b.Born.Sub(oldest.Born) <= maxLead && !latest.IsZero() && !b.Time.After(latest)
}

// latestToPass returns the latest Time of logs that may pass oldest, or zero if none may.
// Until a batch from the spool has been read, it is taken to follow the one before.
func (p *picker) latestToPass(oldest *Batch) time.Time {
	if at := cmp.Or(oldest.Time, p.acceptedTime); !at.IsZero() {
		return at.Add(maxLead)
	}
	return time.Time{}
}

// overtaken reports whether b has lost its place in line: it takes minutes to show that a
// batch which hangs is at fault, and a younger one has been accepted already.
func (p *picker) overtaken(b *Batch) bool {
	return p.order == OldestFirst && b.timedOut() && b.ID < p.newestAccepted
}
