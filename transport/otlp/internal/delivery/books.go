package delivery

import (
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// The error.type of data that no retry would get through, whichever of the
// pipeline and its wire finds that out.
const (
	TypeTooLarge = "too_large"
	TypeEncoding = "encoding"
)

// Why the pipeline itself drops items.
var (
	errQueueFull    = record.Typed("queue_full", errors.New("the queue is full (see WithQueueBytes)"))
	errSpoolFull    = record.Typed("queue_full", errors.New("the spool is full (see WithSpoolBytes)"))
	errOverQueue    = record.Typed(TypeTooLarge, errors.New("the batch is larger than the whole queue"))
	errOwnSpansFull = record.Typed("queue_full", errors.New("the room for the exporter's own spans is full"))
	errExpired      = record.Typed("expired", errors.New("the batch grew too old (see WithMaxAge)"))
	errNoAnswer     = record.Typed("timeout", errors.New("not delivered in time"))
)

// books accounts for every item taken.
type books struct {
	telemetry.Items
	// The metrics have yet to be told of these.
	newlyDelivered int64
	newlyLost      []loss
	publishing     bool
}

type loss struct {
	errorType string
	items     int64
}

func (b *books) deliver(items int) {
	b.Queued -= int64(items)
	b.Delivered += int64(items)
	b.newlyDelivered += int64(items)
}

func (b *books) lose(items int64, kind, cause error) {
	b.Queued -= items
	if errors.Is(kind, ErrRejected) {
		b.Rejected += items
	} else {
		b.Dropped += items
	}
	errorType := record.ErrorType(cause)
	for i := range b.newlyLost {
		if b.newlyLost[i].errorType == errorType {
			b.newlyLost[i].items += items
			return
		}
	}
	b.newlyLost = append(b.newlyLost, loss{errorType, items})
}

// losses sums up lost items for one error, and keeps the latest causes.
type losses struct {
	rejected, dropped       int64
	whyRejected, whyDropped error
}

func (l *losses) add(items int64, kind, cause error) {
	if errors.Is(kind, ErrRejected) {
		l.rejected, l.whyRejected = l.rejected+items, cause
	} else {
		l.dropped, l.whyDropped = l.dropped+items, cause
	}
}

func (l *losses) any() bool { return l.rejected+l.dropped > 0 }

func (l *losses) err(noun string) error {
	if !l.any() {
		return nil
	}
	describe := func(items int64, kind, cause error) error {
		if items == 0 {
			return nil
		}
		return fmt.Errorf("%d %s %w: %w", items, noun, kind, cause)
	}
	both := errors.Join(describe(l.rejected, ErrRejected, l.whyRejected), describe(l.dropped, ErrDropped, l.whyDropped))
	return &LossError{both, l.rejected + l.dropped}
}

// LossError is an error that stands for a number of lost items.
type LossError struct {
	error
	Items int64
}

func (e *LossError) Unwrap() error { return e.error }

// lose books items as lost, where kind is ErrRejected or ErrDropped, and sees
// to it that someone hears: their export call c if there is one that can return
// the loss, and otherwise the error handler.
func (p *Pipeline) lose(c *caller, items int, kind, cause error) {
	n := int64(items)
	p.books.lose(n, kind, cause)
	for _, f := range p.flushes {
		f.losses.add(n, kind, cause)
	}
	if c != nil && c.returnsLosses {
		c.losses.add(n, kind, cause)
	} else {
		p.notices.losses.add(n, kind, cause)
	}
}

func (p *Pipeline) dropUnqueued(c *caller, items int, cause error) {
	if items > 0 {
		p.books.Queued += int64(items)
		p.lose(c, items, ErrDropped, cause)
	}
}
