package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	// maxReasons is how many reasons are told apart. Later ones count as "other".
	maxReasons = 16
	// maxMessages is how many messages of one reason are told apart. Later ones share a total.
	maxMessages = 4
	other       = "other"
)

// Losses adds up losses by their kind, error.type and message, with the latest first. The
// zero value is empty.
type Losses []Total

// A Total is what was lost for one reason. Its Message only tells it from others, if there
// is a Cause: that may be the program's error, whose methods must not run under a lock.
type Total struct {
	telemetry.Loss
	Cause error

	// gist is what its messages have in common.
	gist string
}

// During returns l as a total of losses between two times.
func (l Loss) During(first, last time.Time) Total {
	return Total{Cause: l.Cause, Loss: telemetry.Loss{
		Items: int64(l.Items), Rejected: errors.Is(l.Kind, ErrRejected), First: first, Last: last,
		Reason: record.ErrorType(l.Cause), Message: record.NotedMessage(l.Cause),
	}}
}

// Kind returns ErrRejected or ErrDropped.
func (t Total) Kind() error {
	if t.Rejected {
		return ErrRejected
	}
	return ErrDropped
}

// gistOf leaves out the words that look like times, sizes and IDs, with which one message
// would take the places of all.
func gistOf(message string) string {
	const leastDigits = 4 // more than a status code has
	return strings.Join(slices.DeleteFunc(strings.Fields(message), func(word string) bool {
		digits := 0
		for _, r := range word {
			if unicode.IsDigit(r) {
				digits++
			}
		}
		return digits >= leastDigits
	}), " ")
}

func (t Total) sameReason(u Total) bool { return t.Rejected == u.Rejected && t.Reason == u.Reason }

// place gives t the reason and the gist under which it counts, and returns the index of
// that total, or -1.
func (ls Losses) place(t *Total) int {
	same := func(u Total) bool { return t.sameReason(u) && t.gist == u.gist }
	t.gist = cmp.Or(t.gist, gistOf(t.Message))
	if i := slices.IndexFunc(ls, same); i >= 0 {
		return i
	}
	var reasons, messages int
	for i, u := range ls {
		if !slices.ContainsFunc(ls[:i], u.sameReason) {
			reasons++
		}
		if t.sameReason(u) {
			messages++
		}
	}
	if messages == 0 && reasons >= maxReasons {
		t.Reason, t.gist = other, other
	} else if messages >= maxMessages {
		t.gist = other
	}
	return slices.IndexFunc(ls, same)
}

// Add adds t to the total of its reason and message.
func (ls *Losses) Add(t Total) {
	if i := ls.place(&t); i >= 0 {
		before := (*ls)[i]
		*ls, t.Items = slices.Delete(*ls, i, i+1), t.Items+before.Items
		t.Varied = t.Varied || before.Varied || t.Message != before.Message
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
		if t.Cause != nil {
			t.Message = record.Message(t.Cause)
		}
		losses.ByReason = append(losses.ByReason, t.Loss)
	}
	return &losses
}
