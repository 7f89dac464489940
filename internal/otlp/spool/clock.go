package spool

import "time"

// firstSpool is before any spool was written. A machine without a battery for its clock
// starts in a year such as 1970 or 2000, and learns the time later.
var firstSpool = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// Credible reports whether a stored time can tell its data's age. It cannot if the clock
// was wrong then, or is now.
func Credible(stored, now time.Time) bool {
	return !stored.After(now) && stored.Before(firstSpool) == now.Before(firstSpool)
}

// withCredibleTimes makes batches of unknown age as young as they can be, so that they
// are sent and not dropped as too old, and still expire in the end.
func (s Summary) withCredibleTimes(now time.Time) Summary {
	if !Credible(s.Newest, now) {
		s.Newest = now
	}
	if !Credible(s.Oldest, now) {
		s.Oldest = s.Newest
	}
	return s
}
