package schedule

import (
	"cmp"
	"container/list"
	"iter"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// A Range is some of a batch's items, by their place in it.
type Range = spool.Range

// Ranges is a set of them.
type Ranges = spool.Ranges

// A Batch is the data of one export call. Set the exported fields before Add.
//
// Each of its items is in line, deferred, or settled: delivered, rejected or dropped.
type Batch struct {
	ID    uint64
	Born  time.Time
	Items int
	Size  int
	// Time is that of its first log record or data point, or zero until that is known.
	Time time.Time
	// Own says that it holds the exporters' own spans, which prove nothing about the
	// program's data.
	Own bool
	// Awaited says that an export call waits for the batch's response. It then
	// shares no request, since a shared response does not say whose items it is
	// about. It may be cleared at any time.
	Awaited bool
	// Value is the user's own.
	Value any

	// inLine are the items that are sent in their turn.
	inLine Ranges
	// place is nil unless it has items in line, and sending says that any of its items
	// are in flight, as those of only one request may be.
	place   *list.Element
	sending bool
	// deferred are its elements in the list of deferred data.
	deferred []*list.Element

	// maybeStored are the items that the backend may have stored without saying so.
	maybeStored Ranges
	// delta says that it is known to have delta points, which count twice if stored twice.
	delta bool
	// maxItems, if it is not zero, bounds a request that it is in.
	maxItems int
	// attempts counts its requests, and experiments those that looked for a fault in it.
	attempts, experiments int
	// run is nil unless its latest request failed.
	run *run
}

// Finished reports whether all of the batch is settled.
func (b *Batch) Finished() bool { return len(b.inLine) == 0 && len(b.deferred) == 0 }

// Sending reports whether some of the batch is in a request.
func (b *Batch) Sending() bool { return b.sending }

// Deferred reports whether all that is left of the batch is deferred.
func (b *Batch) Deferred() bool { return len(b.inLine) == 0 && len(b.deferred) > 0 }

// next returns the first items in line that may be in one request.
func (b *Batch) next() Range {
	r := b.inLine[0]
	if b.maxItems > 0 {
		r.Hi = min(r.Hi, r.Lo+b.maxItems)
	}
	return r
}

// sendAlone keeps it from sharing a request.
func (b *Batch) sendAlone() { b.maxItems = cmp.Or(min(b.maxItems, b.inLine.Items()), b.inLine.Items()) }

// failing returns its run of failures, which it begins if need be.
func (b *Batch) failing() *run {
	if b.run == nil {
		b.run = new(run)
	}
	return b.run
}

// sizeOf estimates the size of a request for those items.
func (b *Batch) sizeOf(r Range) backend.Size {
	items := r.Hi - r.Lo
	return backend.Size{Items: items, Bytes: int(int64(b.Size) * int64(items) / int64(b.Items))}
}

// nextWithin is next, shortened to the limit or to one item. It divides evenly, so that
// the last piece is not a sliver.
func (b *Batch) nextWithin(limit backend.Size) Range {
	r := b.next()
	if b.sizeOf(r).Within(limit) {
		return r
	}
	items := r.Hi - r.Lo
	most := max(min(limit.Items, int(int64(limit.Bytes)*int64(b.Items)/int64(max(b.Size, 1)))), 1)
	pieces := (items + most - 1) / most
	return Range{Lo: r.Lo, Hi: r.Lo + (items+pieces-1)/pieces}
}

// mergeable reports whether all that it has in line may share a request.
func (b *Batch) mergeable() bool {
	return !b.sending && !b.Awaited && len(b.inLine) == 1 && (b.maxItems == 0 || b.maxItems > b.inLine.Items())
}

// suspect reports whether the batch waits to be searched.
func (b *Batch) suspect() bool { return b.run != nil && b.run.suspect }

func (b *Batch) timedOut() bool { return b.run != nil && b.run.timedOut }

// A line is the batches that have items to send in their turn, oldest first.
type line struct {
	list.List
	// added is the batch that insert was given last.
	added *Batch
}

func batchAt(e *list.Element) *Batch { return e.Value.(*Batch) }

// insert puts b in line by its ID.
func (l *line) insert(b *Batch) {
	// A batch is the newest, or one of a run that comes back from the disk or from deferral.
	before := l.Back()
	if before != nil && batchAt(before).ID > b.ID && l.added.place != nil {
		before = l.added.place
	}
	for before != nil && before.Next() != nil && batchAt(before.Next()).ID <= b.ID {
		before = before.Next()
	}
	for before != nil && batchAt(before).ID > b.ID {
		before = before.Prev()
	}
	if l.added = b; before == nil {
		b.place = l.PushFront(b)
	} else {
		b.place = l.InsertAfter(b, before)
	}
}

// take removes items of b from the line, and b with the last of them.
func (l *line) take(b *Batch, r Range) {
	if b.inLine = b.inLine.Without(Ranges{r}); len(b.inLine) == 0 && b.place != nil {
		l.Remove(b.place)
		b.place, b.run = nil, nil
	}
}

// from yields the batches from e on, in the direction of step.
func from(e *list.Element, step func(*list.Element) *list.Element) iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		for e != nil && yield(batchAt(e)) {
			e = step(e)
		}
	}
}

func (l *line) oldestFirst() iter.Seq[*Batch] { return from(l.Front(), (*list.Element).Next) }
func (l *line) newestFirst() iter.Seq[*Batch] { return from(l.Back(), (*list.Element).Prev) }

// behind yields the batches after b.
func (b *Batch) behind() iter.Seq[*Batch] { return from(b.place.Next(), (*list.Element).Next) }
