package ledger

import (
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// maxReasons is how many reasons are told apart. Later ones count as "other".
const maxReasons = 16

// Reasons adds up losses by their kind and error.type, with the latest first.
type Reasons []reason

type reason struct {
	telemetry.Loss
	cause error
}

func (rs *Reasons) add(loss Loss, now time.Time) {
	r := reason{Loss: telemetry.Loss{Rejected: errors.Is(loss.Kind, ErrRejected), Reason: record.ErrorType(loss.Cause), First: now}}
	same := func(other reason) bool { return other.Rejected == r.Rejected && other.Reason == r.Reason }
	if len(*rs) >= maxReasons && !slices.ContainsFunc(*rs, same) {
		r.Reason = "other"
	}
	if i := slices.IndexFunc(*rs, same); i >= 0 {
		r = (*rs)[i]
		*rs = slices.Delete(*rs, i, i+1)
	}
	r.Items, r.Last, r.cause = r.Items+int64(loss.Items), now, loss.Cause
	*rs = slices.Insert(*rs, 0, r)
}

// Describe returns the losses in words, or nil if there are none. It calls the
// causes' Error methods, which may be the application's, so no lock may be held.
func (rs Reasons) Describe() *telemetry.Losses {
	if len(rs) == 0 {
		return nil
	}
	var losses telemetry.Losses
	for _, r := range rs {
		r.Message = record.Message(r.cause)
		losses.ByReason = append(losses.ByReason, r.Loss)
	}
	return &losses
}
