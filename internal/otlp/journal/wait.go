package journal

import "time"

const (
	// longestWait is the most that the disk delays a call of the program.
	longestWait = 20 * time.Millisecond
	// A wait costs its allowance leastCost, which limits them to 1,000 a second. On a slow
	// disk it costs diskFactor times the write's time, so that a program spends at most a
	// fifth of its time waiting.
	leastCost  = time.Millisecond
	diskFactor = 5
)

// An Urgency says which allowance a wait is taken from.
type Urgency uint8

// Errors have an allowance of their own, which a flood of other records cannot use up.
const (
	Ordinary Urgency = iota
	Error
	urgencies
)

// An allowance is a token bucket of time. It holds one second, and is full at paidUntil.
type allowance struct{ paidUntil time.Time }

func (a *allowance) available(now time.Time) bool { return a.paidUntil.Sub(now) < time.Second }

func (a *allowance) spend(cost time.Duration, now time.Time) {
	if a.paidUntil.Before(now) {
		a.paidUntil = now
	}
	a.paidUntil = a.paidUntil.Add(cost)
}

// Commit waits until all that both signals have added so far is written, for at most
// longestWait. It returns at once if the allowance is used up or the file is broken.
func (s *Stream) Commit(u Urgency) {
	j, allowed, now := s.j, &s.j.allowances[u], time.Now()
	j.mu.Lock()
	r, waits := j.next, allowed.available(now) && j.retryAt.IsZero() && !s.closed && j.busyFor(now) < longestWait
	if waits {
		allowed.spend(leastCost, now)
		r.committed = true
		j.writeBy(now)
	}
	j.mu.Unlock()
	if !waits {
		return
	}
	diskTime := longestWait
	if r.wait(longestWait) {
		diskTime = min(r.diskTime, longestWait)
	}
	if more := diskFactor*diskTime - leastCost; more > 0 {
		j.mu.Lock()
		defer j.mu.Unlock()
		allowed.spend(more, now)
	}
}

// busyFor returns how long the current round has taken, or zero. It is called under the lock.
func (j *journal) busyFor(now time.Time) time.Duration {
	if j.current == nil {
		return 0
	}
	return now.Sub(j.current.began)
}

// await starts r if need be, and reports whether it ends in time. The current round has
// used up its own time of patience, so a disk that hangs delays only the first calls.
func (j *journal) await(r *round, patience time.Duration) bool {
	now := time.Now()
	j.mu.Lock()
	patience -= j.busyFor(now)
	if r == j.next {
		j.writeBy(now)
	}
	j.mu.Unlock()
	return r.wait(patience)
}

func (r *round) wait(patience time.Duration) (done bool) {
	select {
	case <-r.done:
		return true
	default:
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-r.done:
		return true
	case <-timer.C:
		return false
	}
}
