package schedule

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
)

const (
	// maxReach is how far back in line a stand-in comes from, unless the backend has
	// blamed the data or gets no canaries.
	maxReach = 16
	// Stand-ins for metrics are spaced by this many times a refusal's duration.
	standInSpacing = 100
)

// standIns chooses an item from further back in line to check a backend with, since it
// may refuse the canary for reasons of its own.
//
// If the backend recovers just before a stand-in, that item arrives out of order. So
// stand-ins come from close to the front at first, and those for metrics are rare enough
// that this moment is at most one in a hundred.
type standIns struct {
	order    Order
	canaries bool

	// refused is the batch whose refusal asked for the check, and allowed says that a
	// stand-in may follow it.
	refused *Batch
	allowed bool
	// status is that refusal's. What checks have shown holds only until it changes: that a
	// canary failed during an outage is no reason to send data out of order afterwards.
	status string
	// preferred says that the next check should be a stand-in.
	preferred bool
	// canaryFrom is the earliest time that a canary may still pass with.
	canaryFrom time.Time
	// canaryPassed is when one last did. Stand-ins are then needless for a while.
	canaryPassed time.Time
	// passed says that the latest check was a stand-in, and was accepted.
	passed bool
	// skip is how many batches lie between refused and the next stand-in. far lifts maxReach.
	skip int
	far  bool
	// last is when the latest stand-in was sent, or else when a check was first asked for.
	last time.Time
}

// asked notes a refusal of b that asks for a check.
func (s *standIns) asked(b *Batch, result *wire.Result, took time.Duration, now time.Time) {
	if s.last.IsZero() {
		s.last = now
	}
	if status := record.ErrorType(result.Err); status != s.status {
		s.status, s.preferred, s.skip, s.canaryFrom = status, false, 0, time.Time{}
	}
	s.refused, s.far = b, result.Verdict == wire.BadData || !s.canaries
	// After a hint, a recovery is just what to expect.
	s.allowed = s.order == AnyOrder || result.Hint == 0 && (s.order != StrictOrder || s.passed || now.Sub(s.last) >= standInSpacing*took)
}

// next returns the batch to take a stand-in from, or nil.
func (s *standIns) next(outOfTurn func(*Batch) bool, now time.Time) (chosen *Batch) {
	if !s.allowed || s.refused.place == nil || s.canaries && !s.preferred || now.Sub(s.canaryPassed) < backend.Memory {
		return nil
	}
	skipped := 0
	for b := range s.refused.behind() {
		if outOfTurn(b) {
			break
		}
		if b.sending || b.Own {
			continue
		}
		if chosen, s.last = b, now; skipped == s.skip {
			return b
		}
		skipped++
	}
	s.skip = -1 // the end of the line: start again
	return chosen
}

// checked notes a check's result. The next check is of the same kind, canary or stand-in,
// if this one passed, and otherwise of the other.
func (s *standIns) checked(standIn, passed bool) {
	s.preferred, s.passed = standIn == passed, standIn && passed
	if !standIn || passed {
		s.skip = max(s.skip, 0)
	} else if s.skip = max(2*s.skip+1, 0); s.skip >= maxReach && !s.far {
		s.skip = 0
	}
}
