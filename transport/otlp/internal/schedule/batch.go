package schedule

import (
	"container/list"
	"time"
)

// State is where a batch is in its life:
//
//	Waiting ⇄ Sending → Delivered | Rejected | Dropped
//
// A batch that ends with part of it lost has the state of its latest loss.
type State uint8

// The states.
const (
	Waiting State = iota
	Sending
	Delivered
	Rejected
	Dropped
)

// A Batch is the data of one export call. Set the exported fields before Add.
type Batch struct {
	ID    uint64
	Items int
	Size  int
	// Background batches are used as probes only if there are no others.
	Background bool
	// Awaited says that an export call waits for the batch's answer. It then
	// shares no request, since a shared answer does not say whose items it is
	// about. It may be cleared at any time.
	Awaited bool

	state State
	// ending is the state that the batch will end in.
	ending State
	place  *list.Element

	// A batch that was too large is sent in parts, in order. The items before
	// settled are done with, and cuts is a stack of the parts' ends.
	settled int
	cuts    []int

	alone    bool // it was in a shared request that was refused
	attempts int
	failures int // in a row, of the present part
	// Each batch backs off on its own, so that one that always fails takes few
	// turns from the others. The time is void once the scheduler's epoch has
	// moved on.
	notBefore time.Time
	epoch     int
}

// State returns the batch's state.
func (b *Batch) State() State { return b.state }

// Finished reports whether all of the batch is delivered or lost.
func (b *Batch) Finished() bool { return b.state >= Delivered }

// partEnd returns the end of the items to send next.
func (b *Batch) partEnd() int {
	if len(b.cuts) == 0 {
		return b.Items
	}
	return b.cuts[len(b.cuts)-1]
}

// settle marks the items up to end as done with, and returns their number.
func (b *Batch) settle(end int) (items int) {
	items, b.settled, b.failures = end-b.settled, end, 0
	for len(b.cuts) > 0 && b.partEnd() <= end {
		b.cuts = b.cuts[:len(b.cuts)-1]
	}
	return items
}

// mergeable reports whether the batch may share a request.
func (b *Batch) mergeable() bool {
	return b.state == Waiting && !b.alone && !b.Awaited && b.settled == 0 && len(b.cuts) == 0
}

// A Part is the items of a batch from Lo up to Hi, as one request carries them.
type Part struct {
	Batch  *Batch
	Lo, Hi int
	// Resends is how often the batch was sent before.
	Resends int
}

// Items returns the number of items in the part.
func (p Part) Items() int { return p.Hi - p.Lo }

// Whole reports whether the part is all of its batch.
func (p Part) Whole() bool { return p.Items() == p.Batch.Items }

// Last reports whether the part reaches the end of its batch.
func (p Part) Last() bool { return p.Hi == p.Batch.Items }
