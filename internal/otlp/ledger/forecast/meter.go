package forecast

import (
	"slices"
	"time"
)

const (
	// Changes within markSpacing share a mark, so that the marks cover half a minute
	// however busy the exporter is.
	markSpacing = 250 * time.Millisecond
	maxMarks    = 128
	// firstRateAfter is how old a meter must be for a single mark to give a rate.
	firstRateAfter = time.Second
)

// A meter finds the rate at which a total grows. It measures from one change to
// another, so that batches which come once a minute give the same rate whenever it
// is read.
type meter struct {
	origin mark
	marks  []mark
	// opened is the time of the first change in the last mark.
	opened time.Time
}

// A mark is the total after a change.
type mark struct {
	at    time.Time
	total int64
}

// restart forgets all before now, when the total is as given.
func (m *meter) restart(total int64, now time.Time) {
	m.origin, m.marks = mark{now, total}, m.marks[:0]
}

func (m *meter) latest() mark {
	if len(m.marks) == 0 {
		return m.origin
	}
	return m.marks[len(m.marks)-1]
}

// set notes the total, and reports whether it has grown.
func (m *meter) set(total int64, now time.Time) bool {
	if total <= m.latest().total {
		return false
	}
	switch {
	case len(m.marks) > 0 && now.Sub(m.opened) < markSpacing:
		m.marks = m.marks[:len(m.marks)-1]
	case len(m.marks) == maxMarks:
		m.marks, m.opened = slices.Delete(m.marks, 0, 1), now
	default:
		m.opened = now
	}
	m.marks = append(m.marks, mark{now, total})
	return true
}

// latestGap returns the time between the last two marks, or zero.
func (m *meter) latestGap() time.Duration {
	if len(m.marks) < 2 {
		return 0
	}
	return m.latest().at.Sub(m.marks[len(m.marks)-2].at)
}

// average returns the growth per second from the restart until a time after it.
func (m *meter) average(until time.Time) float64 {
	return float64(m.latest().total-m.origin.total) / max(until.Sub(m.origin.at), firstRateAfter).Seconds()
}

// rate returns the growth per second over about the last window, or zero if it is
// too early to tell.
func (m *meter) rate(window time.Duration, now time.Time) float64 {
	marks := m.marks
	if len(marks) < 2 {
		if m.latest().at.Sub(m.origin.at) < firstRateAfter {
			return 0
		}
		marks = []mark{m.origin, m.latest()}
	}
	for len(marks) > 2 && now.Sub(marks[0].at) > window {
		marks = marks[1:]
	}
	var longestGap time.Duration
	for i, next := range marks[1:] {
		longestGap = max(longestGap, next.at.Sub(marks[i].at))
	}
	// Silence lowers the rate only once it is longer than usual.
	first, last := marks[0], m.latest()
	overdue := max(now.Sub(last.at)-longestGap, 0)
	if overdue > window {
		return 0
	}
	return float64(last.total-first.total) / (last.at.Sub(first.at) + overdue).Seconds()
}
