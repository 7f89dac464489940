package schedule

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

const (
	// Data is suspected after this many refusals in a row, of which the last came from a
	// backend that takes other data. A bare retryable status says less, and the refusal of
	// an erratic backend less still.
	refusalsToSuspect, retryableToSuspect, erraticToSuspect = 2, 4, 8
	// After a hint, or no response, data is suspected once it has failed for this long.
	suspectAfter = time.Minute
	// takingFor is how long an accepted request shows that the backend takes data.
	takingFor = 3 * time.Second
)

// A run is a batch's failures in a row.
type run struct {
	failures int
	timedOut bool

	// These describe the latest refusal, which is a failure that the data may be to blame
	// for: its time and verdict, the batch's items in it, and the request's count of items.
	last    time.Time
	verdict wire.Verdict
	items   Range
	among   int

	// streak counts the refusals in a row, of which the first came at since. firm counts
	// those at the streak's end that were not retryable.
	streak, firm int
	since        time.Time
	// checked says that the latest refusal was followed by a check of the backend.
	checked bool
	// suspect says that the items are to be examined.
	suspect bool

	// Each batch backs off on its own, so that one that always fails takes few turns from
	// the others. The wait is for the destination that has the evidence at, and void in a
	// later epoch of the picker.
	notBefore time.Time
	at        *backend.Evidence
	epoch     int
}

// failed notes a failure, whoever is to blame.
func (r *run) failed(result *wire.Result) {
	r.failures, r.timedOut = r.failures+1, result.TimedOut
	if !result.Reached() {
		r.restart()
	}
}

// refused notes that the failure may be the data's fault, and reports whether the backend
// is taking other data. After a retryable failure only a check shows that, since a rate limit
// refuses just because of what it has accepted. A success before doubted shows nothing.
func (r *run) refused(request *Request, items Range, result *wire.Result, doubted, now time.Time) (taking bool) {
	backend := request.evidence
	taking = r.checked && backend.PassedCheckSince(r.last) ||
		result.Verdict != wire.NotNow && backend.AcceptedSince(request.started.Add(-takingFor)) && backend.AcceptedSince(doubted)
	if r.checked && !taking {
		r.restart() // the backend is to blame so far
	}
	r.last, r.checked, r.verdict, r.items, r.among = now, false, result.Verdict, items, request.Size.Items
	if r.streak++; r.streak == 1 {
		r.since = now
	}
	if r.firm++; result.Verdict == wire.NotNow {
		r.firm = 0
	}
	return taking
}

func (r *run) restart() { r.streak, r.firm = 0, 0 }

// refusalsLeft returns how many more refusals like the latest would make the data suspect.
// narrowed says that it is what remains of data that was suspect already.
func (r *run) refusalsLeft(result *wire.Result, evidence *backend.Evidence, narrowed bool, now time.Time) int {
	need, have := refusalsToSuspect, r.firm
	switch {
	case now.Sub(r.since) >= suspectAfter:
		have = r.streak
	case evidence.Erratic(r.verdict, now) && r.verdict != wire.NotNow:
		need = erraticToSuspect
	case r.verdict != wire.NotNow:
	case !narrowed && (result.Hint > 0 || result.NoAnswer):
		have = 0
	case evidence.Erratic(r.verdict, now):
		need, have = erraticToSuspect, r.streak
	case narrowed:
		have = r.streak
	default:
		need, have = retryableToSuspect, r.streak
	}
	return need - have
}
