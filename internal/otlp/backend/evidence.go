package backend

import "time"

// Memory is how long it is remembered that a backend is erratic, takes canaries or stores
// requests in part. It is also how long data must get unclear responses before it is rejected.
const Memory = 10 * time.Minute

// Evidence is what a backend's responses have shown of it, for deciding whose fault a
// refusal is.
type Evidence struct {
	Limit SizeLimit

	checks checks
	// accepted is when it last accepted a request of any kind.
	accepted time.Time
	// changedMind is when it last accepted data that it had refused, by whether that refusal
	// was firm.
	changedMind  map[bool]time.Time
	partlyStored time.Time
}

// AcceptedSince reports whether the backend has accepted a request at or after t.
func (e *Evidence) AcceptedSince(t time.Time) bool {
	return !e.accepted.IsZero() && !e.accepted.Before(t)
}

// PassedCheckSince is AcceptedSince for a check.
func (e *Evidence) PassedCheckSince(t time.Time) bool {
	return !e.checks.passed.IsZero() && !e.checks.passed.Before(t)
}

// Checking reports whether a check is due or in flight.
func (e *Evidence) Checking() bool { return e.checks.inFlight || e.checks.next() != NoCheck }

// GetsCanaries reports whether a check can be a canary.
func (e *Evidence) GetsCanaries() bool { return e.checks.canaries }

// ChangedItsMind notes that the backend accepted data after a refusal, firm or not.
func (e *Evidence) ChangedItsMind(firm bool, now time.Time) { e.changedMind[firm] = now }

// Erratic reports whether the backend has lately accepted data after a refusal of that kind,
// as one with a bad replica does.
func (e *Evidence) Erratic(firm bool, now time.Time) bool {
	return now.Sub(e.changedMind[firm]) < Memory
}

// partlyStoredPatience is how long "throttled, but partly stored" is taken for throttling.
const partlyStoredPatience = 2 * time.Minute

// PartlyStoresForGood takes such a response to data that has been refused since that
// time. It reports whether the limit behind it is there to stay.
func (e *Evidence) PartlyStoresForGood(since, now time.Time) bool {
	lasting := now.Sub(since) >= partlyStoredPatience || now.Sub(e.partlyStored) < Memory
	if lasting {
		e.partlyStored = now
	}
	return lasting
}
