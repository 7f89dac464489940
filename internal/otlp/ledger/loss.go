package ledger

import (
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/record"
)

// The two kinds of loss. Package otlp exports and documents them.
var (
	ErrRejected = errors.New("rejected")
	ErrDropped  = errors.New("dropped")
)

// Causes that no retry would overcome, whichever part finds that out.
var (
	ErrTooLarge = errors.New("too large")
	ErrEncoding = errors.New("cannot be encoded")
)

// TooLarge returns err as a cause that matches ErrTooLarge.
func TooLarge(err error) error { return record.Typed("too_large", marked{err, ErrTooLarge}) }

// Unencodable returns err as a cause that matches ErrEncoding.
func Unencodable(err error) error { return record.Typed("encoding", marked{err, ErrEncoding}) }

// marked is an error that also matches a sentinel, without repeating its text.
type marked struct {
	error
	sentinel error
}

func (m marked) Unwrap() []error { return []error{m.sentinel, m.error} }

// A Loss is a number of items that were lost for one cause. The zero value is
// no loss.
type Loss struct {
	Items int
	Kind  error // ErrRejected or ErrDropped
	Cause error
}

// Rejected is the loss of items that the backend refused for good.
func Rejected(items int, cause error) Loss { return Loss{items, ErrRejected, cause} }

// Dropped is the loss of items that the exporter gave up.
func Dropped(items int, cause error) Loss { return Loss{items, ErrDropped, cause} }

// Losses adds up losses by kind, and keeps the latest cause of each. The zero
// value is empty.
type Losses struct{ rejected, dropped total }

type total struct {
	items int64
	cause error
}

// Add adds loss to the total of its kind.
func (l *Losses) Add(loss Loss) {
	t := &l.dropped
	if errors.Is(loss.Kind, ErrRejected) {
		t = &l.rejected
	}
	t.items, t.cause = t.items+int64(loss.Items), loss.Cause
}

// Since returns what was added to l after earlier was copied from it.
func (l Losses) Since(earlier Losses) Losses {
	l.rejected.items -= earlier.rejected.items
	l.dropped.items -= earlier.dropped.items
	return l
}

// Any reports whether anything was lost.
func (l Losses) Any() bool { return l.rejected.items+l.dropped.items > 0 }

// Err returns a *LossError, or nil if nothing was lost. The noun is the plural
// of the item, such as "spans".
func (l Losses) Err(noun string) error {
	if !l.Any() {
		return nil
	}
	both := errors.Join(l.rejected.err(noun, ErrRejected), l.dropped.err(noun, ErrDropped))
	cause := l.rejected.cause
	if l.dropped.items > l.rejected.items {
		cause = l.dropped.cause
	}
	return &LossError{Items: l.rejected.items + l.dropped.items, Reason: record.ErrorType(cause), err: both}
}

func (t total) err(noun string, kind error) error {
	if t.items == 0 {
		return nil
	}
	return fmt.Errorf("%d %s %w: %w", t.items, noun, kind, t.cause)
}

// LossError says how many items were lost, and why. Package otlp exports it.
type LossError struct {
	Items  int64
	Reason string

	err error
}

func (e *LossError) Error() string { return fmt.Sprint(e.err) }
func (e *LossError) Unwrap() error { return e.err }
