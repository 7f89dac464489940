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

// LossError says how many items were lost, and why. Package otlp exports it.
type LossError struct {
	Items  int64
	Reason string

	err error
}

func (e *LossError) Error() string { return fmt.Sprint(e.err) }
func (e *LossError) Unwrap() error { return e.err }
