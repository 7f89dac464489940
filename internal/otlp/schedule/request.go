package schedule

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	// maxMergedBatches keeps a request of tiny batches from making more spans at
	// once than can be recorded.
	maxMergedBatches = 128
	// maxMergedItems is the size of the Collector's own batches, which backends
	// therefore expect.
	maxMergedItems = 8192
)

// A Part is the items of a batch that one request carries.
type Part struct {
	Batch *Batch
	Range
}

// Items returns the number of items in the part.
func (p Part) Items() int { return p.Hi - p.Lo }

// Whole reports whether the part is all of its batch.
func (p Part) Whole() bool { return p.Items() == p.Batch.Items }

// purpose is why a request is sent.
type purpose uint8

const (
	inTurn purpose = iota
	fresh
	experiment
	deferredTry
	// standIn is an item from further back in line, in place of a canary.
	standIn
)

// A Request is what the scheduler has chosen to send at once: part of a batch,
// or several batches.
type Request struct {
	Parts []Part
	Size  backend.Size
	// Resends is how often its first batch was sent before.
	Resends int
	// NotAfter, unless it is zero, is the latest Time that its batches may turn out to
	// have. If one is later, the request must be returned unsent.
	NotAfter time.Time
	// HasDelta says that it has delta points. Set it before Complete, if it was refused.
	HasDelta bool

	purpose purpose
	// scope is the items of the first batch that it stands for: its own, unless it is a sample.
	scope    Range
	started  time.Time
	evidence *backend.Evidence
	probe    bool
	// owed says that it tries deferred data out of its turn, for the sake of order.
	owed bool
	// mayHang says that its first batch has timed out before.
	mayHang bool
}

// fits reports whether b can join the request within the limit.
func (r *Request) fits(b *Batch, limit backend.Size) bool {
	more := b.sizeOf(b.next())
	items := min(limit.Items, cmp.Or(b.maxItems, maxMergedItems))
	return r.Size.Bytes+more.Bytes <= limit.Bytes && r.Size.Items+more.Items <= items && len(r.Parts) < maxMergedBatches
}

// takeApart has its batches go separately, with nothing held against them but the first's backoff.
func (r *Request) takeApart() {
	for i, part := range r.Parts {
		if part.Batch.sendAlone(); i > 0 {
			part.Batch.run = nil
		}
	}
}

func (r *Request) include(b *Batch, items Range) {
	more := b.sizeOf(items)
	r.Parts, r.Size.Items, r.Size.Bytes = append(r.Parts, Part{b, items}), r.Size.Items+more.Items, r.Size.Bytes+more.Bytes
}

// divisible reports whether it could go in smaller requests, given whether batches may be split.
func (r *Request) divisible(split bool) bool { return r.shared() || split && r.Size.Items > 1 }

func (r *Request) shared() bool { return len(r.Parts) > 1 }

// An Outcome is what became of one part of a request. The zero value means that
// it waits to be sent again, without a backoff.
type Outcome struct {
	// Settled are the items that were delivered or lost.
	Settled   Ranges
	Delivered int
	Loss      ledger.Loss
	// GaveUp says how the scheduler came to give up the lost items. It is empty
	// for those that a partial success rejected.
	GaveUp telemetry.Outcome
	// Resent counts items that the backend may now have stored twice.
	Resent int
	// Deferred counts items that have just been deferred.
	Deferred int
	// Failures is the batch's number of failures in a row if it backs off, and
	// Backoff for how long.
	Failures int
	Backoff  time.Duration
}

// A Completion is what a result means for each part of its request, and for the backend.
type Completion struct {
	Outcomes []Outcome
	backend.Judgment
	// LearnedLimit says that it has shown a limit on size.
	LearnedLimit bool
}
