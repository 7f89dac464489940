package schedule

import "time"

// A backlog is long if sending its batches one at a time would take longBacklog.
// A request is taken to need at least shortestRequest.
const (
	longBacklog     = time.Second
	shortestRequest = 10 * time.Millisecond
)

// backlog says what kind of backlog there is. The zero value is none.
//
// Logs and metrics go one batch at a time while theirs is short. That keeps their
// order exact, and a refusal is then about one batch, whatever the backend has
// stored of it.
type backlog struct {
	exists bool
	// fromOutage says that it built up while the backend was failing.
	fromOutage bool
	long       bool
}

// measure notes the backlog's length. One that was long stays so until it is gone.
func (b *backlog) measure(batches int, latency time.Duration) {
	b.long = b.long || time.Duration(batches)*max(latency, shortestRequest) >= longBacklog
}

// inTurn reports whether a batch must wait for the answer to the one before.
func (b *backlog) inTurn() bool { return b.fromOutage && !b.long }
