package backend

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// Memory is how long it is remembered that a backend is erratic or stores requests in part.
// It is also how long data must get unclear responses before it is rejected.
const Memory = 10 * time.Minute

// Evidence is what a backend's responses have shown of it, for deciding whose fault a
// refusal is. The zero value knows nothing.
type Evidence struct {
	Limit SizeLimit

	// accepted is when it last accepted a request of any kind, and checked a check.
	accepted, checked time.Time
	// erraticUntil is by verdict.
	erraticUntil      [wire.BadData + 1]time.Time
	partlyStoresUntil time.Time
}

// AcceptedSince reports whether the backend has accepted a request at or after t.
func (e *Evidence) AcceptedSince(t time.Time) bool {
	return !e.accepted.IsZero() && !e.accepted.Before(t)
}

// PassedCheckSince is AcceptedSince for a check.
func (e *Evidence) PassedCheckSince(t time.Time) bool {
	return !e.checked.IsZero() && !e.checked.Before(t)
}

// ChangedItsMind notes that the backend accepted data which it had refused with that verdict.
func (e *Evidence) ChangedItsMind(v wire.Verdict, now time.Time) { e.erraticUntil[v] = now.Add(Memory) }

// Erratic reports whether the backend has lately accepted data that it had refused with that
// verdict, as one with a bad replica does.
func (e *Evidence) Erratic(v wire.Verdict, now time.Time) bool { return now.Before(e.erraticUntil[v]) }

// partlyStoredPatience is how long "throttled, but partly stored" is taken for throttling.
const partlyStoredPatience = 2 * time.Minute

// PartlyStoresForGood takes such a response to data that has been refused since that
// time. It reports whether the limit behind it is there to stay.
func (e *Evidence) PartlyStoresForGood(since, now time.Time) bool {
	lasting := now.Sub(since) >= partlyStoredPatience || now.Before(e.partlyStoresUntil)
	if lasting {
		e.partlyStoresUntil = now.Add(Memory)
	}
	return lasting
}
