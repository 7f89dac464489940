package ledger

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// maxReasons is how many reasons are told apart. Later ones count as "other".
const maxReasons = 16

// Losses adds up losses by their kind and error.type, with the latest first. The
// zero value is empty.
type Losses []Total

// A Total is what was lost for one reason. Its Message is unset, since only Cause has
// the words: that may be the program's error, whose methods must not run under a lock.
type Total struct {
	telemetry.Loss
	Cause error
}

// During returns l as a total of losses between two times.
func (l Loss) During(first, last time.Time) Total {
	return Total{Cause: l.Cause, Loss: telemetry.Loss{
		Items: int64(l.Items), Rejected: errors.Is(l.Kind, ErrRejected), Reason: record.ErrorType(l.Cause), First: first, Last: last,
	}}
}

// Kind returns ErrRejected or ErrDropped.
func (t Total) Kind() error {
	if t.Rejected {
		return ErrRejected
	}
	return ErrDropped
}

// Add adds t to the total of its reason.
func (ls *Losses) Add(t Total) {
	same := func(other Total) bool { return other.Rejected == t.Rejected && other.Reason == t.Reason }
	if len(*ls) >= maxReasons && !slices.ContainsFunc(*ls, same) {
		t.Reason = "other"
	}
	if i := slices.IndexFunc(*ls, same); i >= 0 {
		before := (*ls)[i]
		*ls, t.Items = slices.Delete(*ls, i, i+1), t.Items+before.Items
		if before.First.Before(t.First) {
			t.First = before.First
		}
		if before.Last.After(t.Last) {
			t.Last = before.Last
		}
	}
	*ls = slices.Insert(*ls, 0, t)
}

// AddAll adds later losses.
func (ls *Losses) AddAll(later Losses) {
	for _, t := range slices.Backward(later) {
		ls.Add(t)
	}
}

// ofKind returns the items that were rejected, or else dropped, and the latest cause.
func (ls Losses) ofKind(rejected bool) (sum Total) {
	for _, t := range slices.Backward(ls) {
		if t.Rejected == rejected {
			t.Items += sum.Items
			sum = t
		}
	}
	return sum
}

// Err returns a *LossError, or nil if nothing was lost. The noun is the plural
// of the item, such as "spans".
func (ls Losses) Err(noun string) error {
	var larger Total
	var items int64
	var each []error
	for _, t := range []Total{ls.ofKind(true), ls.ofKind(false)} {
		if t.Items > 0 {
			items, each = items+t.Items, append(each, fmt.Errorf("%d %s %w: %w", t.Items, noun, t.Kind(), t.Cause))
		}
		if t.Items > larger.Items {
			larger = t
		}
	}
	if items == 0 {
		return nil
	}
	return &LossError{Items: items, Reason: record.ErrorType(larger.Cause), err: errors.Join(each...)}
}

// Describe returns the losses in words, or nil if there are none. No lock may be held.
func (ls Losses) Describe() *telemetry.Losses {
	if len(ls) == 0 {
		return nil
	}
	var losses telemetry.Losses
	for _, t := range ls {
		t.Message = record.Message(t.Cause)
		losses.ByReason = append(losses.ByReason, t.Loss)
	}
	return &losses
}
