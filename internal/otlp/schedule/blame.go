package schedule

import "time"

const (
	// A suspect is rejected after this many unclear answers, over at least this
	// long. On the default curve that is 7 attempts.
	strikesToReject = 4
	suspectFor      = 5 * time.Second
	// maxFailingAlone is how many batches may fail with no success between, and
	// still be blamed for it themselves.
	maxFailingAlone = 3
	// A backend that has given an unclear answer to data that it later accepted counts
	// as unreliable for this long.
	unreliableFor = 5 * time.Minute
)

// blame tells a batch that is at fault from a backend that is. A batch that has
// failed becomes a suspect when the backend accepts a request that began later.
// The zero value suspects nothing.
type blame struct {
	// Requests are numbered from 1 as they start.
	requests, newestAccepted uint64
	// outage is the number of the latest request when the backend was failing.
	// What was accepted before that proves nothing.
	outage uint64
	// failing counts the batches that have failed since the latest acceptance.
	failing int
	// generation changes when all strikes are wiped.
	generation int
	// Until unreliableUntil, a strike counts only if other data has been accepted since
	// the batch's failure before.
	unreliableUntil time.Time
}

// A history is what blame knows of one batch since it last made progress.
type history struct {
	// firstFailure is the number of the latest request at its first failure, and
	// newestAccepted what blame had at its latest.
	firstFailure, newestAccepted uint64
	// unclear says that it has had an unclear answer in a request of its own.
	unclear bool

	// tries counts its unclear answers as a suspect, since the given time, and
	// strikes those that count against it. They hold while generation is current.
	tries, strikes, generation int
	since                      time.Time
}

func (bl *blame) nextRequest() uint64 {
	bl.requests++
	return bl.requests
}

// backendFails notes that a probe has failed with data that is no suspect.
func (bl *blame) backendFails() {
	bl.outage = bl.requests
	bl.generation++
}

// accepted notes that a request was, and whether a batch in it had had an
// unclear answer of its own before.
func (bl *blame) accepted(request uint64, afterUnclear bool, now time.Time) {
	if request > bl.newestAccepted {
		bl.newestAccepted, bl.failing = request, 0
	}
	if afterUnclear {
		bl.generation, bl.unreliableUntil = bl.generation+1, now.Add(unreliableFor)
	}
}

func (bl *blame) suspects(h *history) bool {
	return h.firstFailure > 0 && bl.newestAccepted > max(h.firstFailure, bl.outage)
}

// failsAlone reports whether another failure of a suspect would be its own
// fault: other data has got through since its last, or little else is failing.
func (bl *blame) failsAlone(h *history) bool {
	return bl.acceptedSince(h) || bl.fewAreFailing()
}

func (bl *blame) acceptedSince(h *history) bool { return bl.newestAccepted > h.newestAccepted }

func (bl *blame) fewAreFailing() bool { return bl.failing <= maxFailingAlone }

// failed notes a retryable failure of any kind.
func (bl *blame) failed(h *history) {
	if h.firstFailure == 0 || h.newestAccepted != bl.newestAccepted {
		bl.failing++
	}
	h.newestAccepted = bl.newestAccepted
	if h.firstFailure == 0 {
		h.firstFailure = bl.requests
	}
}

// strike notes an unclear answer to a suspect in a request of its own, and
// reports whether the batch is now known to be at fault. Call it before failed.
//
// The answer counts if other data has been accepted since the one before, or if
// the queue, of that many batches, holds no other data to try.
func (bl *blame) strike(h *history, queued int, now time.Time) (guilty bool) {
	if h.tries == 0 || h.generation != bl.generation {
		h.tries, h.strikes, h.generation, h.since = 0, 0, bl.generation, now
	}
	nothingElse := queued <= bl.failing && bl.fewAreFailing() && !now.Before(bl.unreliableUntil)
	h.tries++
	if !bl.acceptedSince(h) && !nothingElse {
		return false
	}
	h.strikes++
	return h.strikes >= strikesToReject && now.Sub(h.since) >= suspectFor
}
