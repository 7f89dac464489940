package schedule

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// A run is the failures in a row of the items that a batch has next in line.
type run struct {
	failures int
	timedOut bool

	// streak counts the refusals in a row, which were all firm or all not. The first came at
	// since, and the latest at last, for a request of that size that began with that item.
	streak      int
	firm        bool
	since, last time.Time
	size        backend.Size
	first       int
	// checking, if the latest refusal asked for a check, stands for that destination.
	checking *backend.Evidence
	// suspect says that the items are to be searched for a fault.
	suspect bool

	// Each batch backs off on its own, so that one that always fails takes few turns from
	// the others. The wait is for the destination that has the evidence at, and void in a
	// later epoch of the picker.
	notBefore time.Time
	at        *backend.Evidence
	epoch     int
}

// awaitsCheck reports whether the run has asked for a check that is not over, and checkFailed
// whether for one that did not pass.
func (r *run) awaitsCheck() bool { return r.checking != nil && r.checking.Checking() }

func (r *run) checkFailed() bool {
	return r.checking != nil && !r.awaitsCheck() && !r.checking.PassedCheckSince(r.last)
}

// refused notes the failure of a request that began with the batch. It reports whether the
// backend has passed a check since the refusal before.
func (r *run) refused(request *Request, result *wire.Result, now time.Time) (checked bool) {
	checked = r.streak > 0 && cmp.Or(r.checking, r.at).PassedCheckSince(r.last)
	switch {
	case r.checkFailed(), !result.Reached(): // the backend is to blame so far
		r.streak = 0
	case r.streak == 0, r.firm != result.Firm():
		r.streak, r.since = 1, now
	case !r.firm && !checked && request.purpose != experiment && r.at.AcceptedSince(r.last):
		r.streak = 1 // it may just be unlucky, and holds up nothing
	default:
		r.streak++
	}
	r.last, r.at, r.checking = now, request.evidence, nil
	r.firm, r.size, r.first = result.Firm(), request.Size, request.Parts[0].Lo
	return checked
}
