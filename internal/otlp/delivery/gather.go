package delivery

import "time"

const (
	// A batch is full if it has about the SDK's default size, or the size of the
	// one before and at least smallestFull items.
	usualFull, smallestFull = 500, 128
	// A full batch waits at least long enough for a local backend, and at most as
	// long as the SDK's default queue lasts at 20,000 items a second.
	shortestFullWait, longestFullWait = 5 * time.Millisecond, 100 * time.Millisecond
)

// A gatherClock shortens the wait of a full batch from one of the SDK's own
// processors. Those export one batch at a time, and drop what does not fit in
// their small queue meanwhile. A batch that is not full comes from a flush or a
// quiet program, and can wait for its answer.
type gatherClock struct {
	// remainders says that a small batch soon after a full one counts as full. The
	// log SDK sends those under load, and its flush also calls the exporter's.
	remainders bool

	lastItems            int
	lastFull, lastReturn time.Time
}

// wait returns how long a batch may wait if it is full: as long as it took to
// gather.
func (g *gatherClock) wait(items int, now time.Time) (_ time.Duration, full bool) {
	full = items >= usualFull || items >= smallestFull && items == g.lastItems
	g.lastItems = items
	if full {
		g.lastFull = now
	}
	full = full || g.remainders && now.Sub(g.lastFull) < time.Second
	return min(max(now.Sub(g.lastReturn), shortestFullWait), longestFullWait), full
}

// returned notes that an export call has returned, so gathering can go on.
func (g *gatherClock) returned(now time.Time) { g.lastReturn = now }
