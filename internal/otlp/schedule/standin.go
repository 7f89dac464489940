package schedule

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/wire"
)

const (
	// maxReach is how far back in line a stand-in comes from, unless the backend has
	// blamed the data or gets no canaries.
	maxReach = 16
	// Stand-ins for metrics are spaced by this many times a refusal's duration.
	standInSpacing = 100
	// They come at one check in this many, if a check has canaries.
	checksPerStandIn = 4
)

// standIns chooses an item from further back in line to check a backend with.
//
// If the backend recovers just before a stand-in, or a bad replica has refused the canaries, that
// item arrives out of order. So stand-ins come from close to the front at first, and those for
// metrics are rare.
type standIns struct {
	order Order

	// after is the batch whose refusal asked for the check, or nil if no stand-in may follow.
	after *Batch
	// skip is how many batches lie between that and the next stand-in. far lifts maxReach.
	skip int
	far  bool
	// last is when a stand-in was last refused, or else when a check was first asked for.
	last time.Time
	// checks counts those that have been asked for. It starts again when the backend's status
	// changes, and at each refused stand-in unless far is set.
	checks int
	// early says that a stand-in must wait for more checks, unless a flush needs it.
	early bool
}

// asked notes a refusal that asks for a check.
func (s *standIns) asked(f *refusal, now time.Time) {
	s.last, s.checks = cmp.Or(s.last, now), s.checks+1
	s.after, s.far = f.Parts[0].Batch, f.result.Verdict == wire.BadData || !f.evidence.GetsCanaries()
	s.early = s.order == StrictOrder && f.evidence.GetsCanaries() && s.checks < checksPerStandIn
	if s.order == StrictOrder && now.Sub(s.last) < standInSpacing*now.Sub(f.started) {
		s.after = nil
	}
}

// next returns the batch to take a stand-in from, or nil.
func (s *standIns) next(outOfTurn func(*Batch) bool, forFlush bool) (chosen *Batch) {
	if s.after == nil || s.after.place == nil || s.early && !forFlush {
		return nil
	}
	skipped := 0
	for b := range s.after.behind() {
		if outOfTurn(b) {
			break
		}
		if b.sending || b.Own {
			continue
		}
		if chosen = b; skipped == s.skip {
			return b
		}
		skipped++
	}
	s.skip = -1 // the end of the line: start again
	return chosen
}

// refused has the next stand-in come from twice as far back.
func (s *standIns) refused(now time.Time) {
	if !s.far {
		s.checks = 0
	}
	if s.skip, s.last = max(2*s.skip+1, 0), now; s.skip >= maxReach && !s.far {
		s.skip = 0
	}
}
