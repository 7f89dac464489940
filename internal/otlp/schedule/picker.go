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
	order     Order
	line      *line
	backlog   *backlog
	search    *search
	deferrals *deferrals
	split     bool
	horizon   func() uint64
	readable  func(*Batch) bool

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
	var own *Batch
	for b := range p.line.oldestFirst() {
		if c.passes != nil && !p.mayPass(b, c.passes) || p.outOfTurn(b) {
			break
		}
		switch {
		case p.awaitsSearch(b), !p.ready(b, room, &c, now), b.timedOut() && p.hanging >= max(room.Slots/2, 1):
		case room.Probe && b.Own: // whose requests make no spans
			own = cmp.Or(own, b)
		case room.Probe && p.probedOldest && p.order == AnyOrder:
			c.batch = cmp.Or(p.newestUntried(), b) // which finds a working backend sooner than a check does
			return c
		default:
			c.batch = b
			return c
		}
		if c.passes == nil && !p.overtaken(b) {
			c.passes = b
		}
	}
	c.batch = own
	return c
}

// needsSearch reports whether the next request of b is an experiment. A batch of logs
// or metrics is sampled before it is sent if those before it were all refused. That takes
// fewer requests, and if the refusals end just then, only one item goes out of order.
func (p *picker) needsSearch(b *Batch) bool {
	return b == p.search.batch || b.suspect() || p.order != AnyOrder && p.split && p.deferrals.inARow >= 2 && b.experiments == 0
}

// awaitsSearch reports whether b must wait for the search of another batch. An older batch
// takes over between two requests, since a younger one may not be allowed to pass it.
func (p *picker) awaitsSearch(b *Batch) bool {
	other := p.search.batch
	return other != nil && (other.ID < b.ID || other.sending) && p.needsSearch(b)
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

// newestUntried returns the newest batch that has not failed and could go now, or nil.
func (p *picker) newestUntried() *Batch {
	for b := range p.line.newestFirst() {
		if b.run == nil && !b.sending && !b.Own && !p.needsSearch(b) && !p.unreadable(b) {
			return b
		}
	}
	return nil
}

// outOfTurn reports whether b must wait for older batches that are still to be added.
func (p *picker) outOfTurn(b *Batch) bool { return p.order != AnyOrder && b.ID > p.horizon() }

// mayPass reports whether b may be sent while oldest is unfinished.
func (p *picker) mayPass(b, oldest *Batch) bool {
	if p.order != OldestFirst {
		return p.order == AnyOrder
	}
	latest := p.latestToPass(oldest)
	return !p.backlog.serial() && b.Born.Sub(oldest.Born) <= maxLead && !latest.IsZero() && !b.Time.After(latest)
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
