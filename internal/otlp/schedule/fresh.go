package schedule

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
)

// freshFor is how long a batch may wait and still count as fresh.
const freshFor = 10 * time.Second

// A freshLane lets the newest traces pass a backlog, since those are the ones that
// someone is waiting to see. Each byte of the backlog that is sent earns the lane
// one, and it can save up those of one request.
type freshLane struct {
	// after is the end of the latest outage. What was queued by then is backlog.
	// It is the latest failure until the lane has resumed.
	after   time.Time
	resumed bool
	credit  int
}

func (l *freshLane) holds(b *Batch, now time.Time) bool {
	return b.Born.After(l.after) && now.Sub(b.Born) <= freshFor
}

// next returns the batch that begins a request of the newest ones, or nil.
func (l *freshLane) next(p *picker, oldest *Batch, room backend.Capacity, limit backend.Size, now time.Time) (first *Batch) {
	if !l.resumed && !l.after.IsZero() {
		l.after, l.resumed = now, true
	}
	var taken Request
	for b := range p.line.newestFirst() {
		switch {
		case !b.Born.After(oldest.Born) || !l.holds(b, now):
			return first
		case first == nil && (!p.ready(b, room, new(candidate), now) || p.needsSearch(b) || b.Own):
			continue
		case first != nil && (b.run != nil || p.unreadable(b) || !b.mergeable() || !first.mergeable() || !taken.fits(b, limit)):
			return first
		}
		first = b
		taken.include(b, b.next())
	}
	return first
}

// sent notes a request of that size, of fresh data or not.
func (l *freshLane) sent(bytes int, fresh bool) {
	if fresh {
		l.credit = max(l.credit, 0) - bytes
	} else {
		l.credit = min(l.credit, 0) + bytes
	}
}
