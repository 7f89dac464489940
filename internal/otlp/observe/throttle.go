package observe

import (
	"sync"
	"time"
)

// QuietPeriod is the least time between two reports of one kind.
const QuietPeriod = 30 * time.Second

// A Throttle spaces out reports, each kind by itself, so that none hides another. The
// kinds must be few. The zero value is ready, and is safe for concurrent use.
type Throttle struct {
	mu    sync.Mutex
	kinds map[string]throttled
}

type throttled struct {
	unreported int
	next       time.Time
}

// Allow notes an event. If its kind may be reported now, it returns the number of such
// events since the last report, and otherwise zero.
func (t *Throttle) Allow(kind string, now time.Time) (events int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.kinds == nil {
		t.kinds = map[string]throttled{}
	}
	k := t.kinds[kind]
	k.unreported++
	if !now.Before(k.next) {
		events, k = k.unreported, throttled{next: now.Add(QuietPeriod)}
	}
	t.kinds[kind] = k
	return events
}

// Next returns when that kind may be reported again.
func (t *Throttle) Next(kind string) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.kinds[kind].next
}
