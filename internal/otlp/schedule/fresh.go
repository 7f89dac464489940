package schedule

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
)

const (
	// freshFor is how long a batch may wait and still count as fresh.
	freshFor = 10 * time.Second
	// Fresh data is charged a tenth over its size, so that the backlog gets more
	// than half. It may save up for maxCredit requests.
	freshSurcharge = 10
	maxCredit      = 2
	// A batch that has failed more often than this may be at fault.
	maxFreshFailures = 3
)

// A freshLane lets the newest traces pass a backlog, since those are the ones that
// someone is waiting to see. Each byte of the backlog that is sent earns the lane
// one.
type freshLane struct {
	// after is the end of the latest outage. What was queued by then is backlog.
	after  time.Time
	credit int
}

// next returns the batch that begins a request of the newest ones, or nil if it is
// the turn of oldest.
func (l *freshLane) next(p *picker, oldest *Batch, room backend.Capacity, now time.Time) (first *Batch) {
	if l.credit < 0 {
		return nil
	}
	var taken Request
	for e := p.batches.Back(); e != nil; e = e.Prev() {
		b := e.Value.(*Batch)
		switch {
		case !b.Born.After(oldest.Born) || !b.Born.After(l.after) || now.Sub(b.Born) > freshFor:
			return first
		case first == nil && (!p.ready(b, new(candidate), now) || b.failures() > maxFreshFailures || b.Background):
			continue
		case first != nil && (b.retry != nil || !b.mergeable(2) || !first.mergeable(2) || !taken.fits(b, room.MergeBytes)):
			return first
		}
		first = b
		taken.include(b)
	}
	return first
}

// sent notes a request of that size, of fresh data or not.
func (l *freshLane) sent(bytes int, fresh bool) {
	if fresh {
		l.credit -= bytes + bytes/freshSurcharge
	} else {
		l.credit = max(l.credit, min(l.credit+bytes, maxCredit*bytes))
	}
}
