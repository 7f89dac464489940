// Package times compares the instants at which something is due.
package times

import "time"

// Earliest returns the earlier of two times, where zero means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Later returns the later of two times, where zero means long ago.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
