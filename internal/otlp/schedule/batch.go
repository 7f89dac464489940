package schedule

import (
	"container/list"
	"iter"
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
	Born  time.Time
	Items int
	Size  int
	// Background batches are used as probes only if there are no others.
	Background bool
	// Awaited says that an export call waits for the batch's answer. It then
	// shares no request, since a shared answer does not say whose items it is
	// about. It may be cleared at any time.
	Awaited bool
	// Value is the user's own.
	Value any

	state State
	// ending is the state that the batch will end in.
	ending State
	place  *list.Element

	// A batch that is too large is sent in parts, in order. The items before
	// settled are done with, and cuts is a stack of the parts' ends.
	settled int
	cuts    []int
	// maxGroup, if it is not zero, bounds the batches in a request that it shares.
	maxGroup int
	attempts int
	// The items from settled up to maybeStored were in a request whose answer
	// was lost.
	maybeStored int
	// retry is nil unless the present part has failed.
	retry *retry
}

// A retry is the run of failures of a batch's present part.
type retry struct {
	failures int
	// alone counts those of them that were in a request of its own.
	alone    int
	since    time.Time
	timedOut bool
	history  history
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

// Settled returns the number of items, from the first, that are delivered or lost.
func (b *Batch) Settled() int { return b.settled }

func (b *Batch) failures() int {
	if b.retry == nil {
		return 0
	}
	return b.retry.failures
}

func (b *Batch) failuresAlone() int {
	if b.retry == nil {
		return 0
	}
	return b.retry.alone
}

// continues reports whether the next request goes on with a batch that has been
// sent before, and is no retry of a failure.
func (b *Batch) continues() bool { return b.attempts > 0 && b.retry == nil }

// partEnd returns the end of the items to send next.
func (b *Batch) partEnd() int {
	if len(b.cuts) == 0 {
		return b.Items
	}
	return b.cuts[len(b.cuts)-1]
}

// bytesOf estimates the size of that many of the batch's items.
func (b *Batch) bytesOf(items int) int { return int(int64(b.Size) * int64(items) / int64(b.Items)) }

// cutTo shortens the next part to about that many bytes, or to one item. It cuts
// what remains into equal parts, so that the last is not a sliver.
func (b *Batch) cutTo(bytes int) {
	items := b.partEnd() - b.settled
	if parts := (b.bytesOf(items) + bytes - 1) / bytes; parts > 1 && items > 1 {
		b.cuts = append(b.cuts, b.settled+max(items/parts, 1))
	}
}

// settle marks the items up to end as done with, and returns their number.
func (b *Batch) settle(end int) (items int) {
	items, b.settled, b.retry = end-b.settled, end, nil
	for len(b.cuts) > 0 && b.partEnd() <= end {
		b.cuts = b.cuts[:len(b.cuts)-1]
	}
	return items
}

// mergeable reports whether the batch may be in a request of that many.
func (b *Batch) mergeable(batches int) bool {
	return b.state == Waiting && !b.Awaited && len(b.cuts) == 0 && (b.maxGroup == 0 || batches <= b.maxGroup)
}

// goesWith reports whether two batches have failed alike, so that one which keeps
// failing does not take others with it. One plain failure is as good as none.
func (b *Batch) goesWith(other *Batch) bool {
	plain := func(b *Batch) bool {
		return b.retry == nil || b.retry.failures <= 1 && !b.retry.timedOut && !b.retry.history.unclear && b.maxGroup == 0
	}
	return b.failures() == other.failures() || plain(b) && plain(other)
}

// forward yields the batches from e on, toward the newest.
func forward(e *list.Element) iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		for e != nil && yield(e.Value.(*Batch)) {
			e = e.Next()
		}
	}
}

// A Part is the items of a batch from Lo up to Hi, as one request carries them.
type Part struct {
	Batch  *Batch
	Lo, Hi int
}

// Items returns the number of items in the part.
func (p Part) Items() int { return p.Hi - p.Lo }

// Whole reports whether the part is all of its batch.
func (p Part) Whole() bool { return p.Items() == p.Batch.Items }

// Last reports whether the part reaches the end of its batch.
func (p Part) Last() bool { return p.Hi == p.Batch.Items }

// A Request is what the scheduler has chosen to send at once: part of a batch,
// or several batches.
type Request struct {
	Parts        []Part
	Items, Bytes int
	// Resends is how often its first batch was sent before.
	Resends int
	// Divisible says that its items could be sent in smaller requests.
	Divisible bool

	started        time.Time
	number         uint64
	probe, control bool
	// mayHang says that its first batch has timed out before.
	mayHang bool
}

// fits reports whether b can join the request within maxBytes and the other limits.
func (r *Request) fits(b *Batch, maxBytes int) bool {
	items := b.Items - b.settled
	return r.Bytes+b.bytesOf(items) <= maxBytes && r.Items+items <= maxMergedItems && len(r.Parts) < maxMergedBatches
}

// include adds the next part of b.
func (r *Request) include(b *Batch) {
	part := Part{Batch: b, Lo: b.settled, Hi: b.partEnd()}
	r.Parts, r.Items, r.Bytes = append(r.Parts, part), r.Items+part.Items(), r.Bytes+b.bytesOf(part.Items())
}

func (r *Request) shared() bool { return len(r.Parts) > 1 }
