package ledger

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	historyStep  = 10 * time.Second
	historySteps = int(time.Hour / historyStep)
)

// A History keeps the last hour of a ledger's counts. The zero value is empty.
type History struct {
	start     time.Time
	intervals []telemetry.Interval
	// seen has the ledger's totals, and what was queued, at the latest Record.
	seen telemetry.Interval
}

// Record enters what has changed in l. Call it after every change.
func (h *History) Record(l *Ledger, now time.Time) {
	h.extend(now)
	counts, present := l.Counts(), &h.intervals[len(h.intervals)-1]
	totals := telemetry.Interval{
		Taken:     max(l.taken, h.seen.Taken), // items that are handed back may be from an earlier interval
		Delivered: counts.Delivered, Lost: counts.Rejected + counts.Dropped, Queued: counts.Queued,
	}
	present.Taken += totals.Taken - h.seen.Taken
	present.Delivered += totals.Delivered - h.seen.Delivered
	present.Lost += totals.Lost - h.seen.Lost
	present.Queued = max(present.Queued, totals.Queued)
	h.seen = totals
}

// extend makes the last interval the one that holds now.
func (h *History) extend(now time.Time) {
	if h.start.IsZero() {
		h.start = now
	}
	needed := int(now.Sub(h.start)/historyStep) + 1
	if excess := needed - historySteps; excess > 0 {
		h.intervals = slices.Delete(h.intervals, 0, min(excess, len(h.intervals)))
		h.start, needed = h.start.Add(time.Duration(excess)*historyStep), historySteps
	}
	for len(h.intervals) < needed {
		h.intervals = append(h.intervals, telemetry.Interval{Queued: h.seen.Queued})
	}
}

// Snapshot returns a copy that reaches up to the latest Record.
func (h *History) Snapshot() telemetry.History {
	return telemetry.History{Start: h.start, Step: historyStep, Intervals: slices.Clone(h.intervals)}
}
