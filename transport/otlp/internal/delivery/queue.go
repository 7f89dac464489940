package delivery

import (
	"cmp"
	"container/list"
	"iter"
	"slices"
	"time"

	"github.com/holdfast/holdfast/transport/otlp/internal/spool"
)

// minOwnBytes leaves room for a full batch of own spans beside a tiny queue.
const minOwnBytes = 256 << 10

// maxMerged keeps a request of tiny batches from making more spans at once
// than can be recorded.
const maxMerged = 128

type budget struct{ used, limit int64 }

// queue holds the unfinished batches, oldest first, and chooses among them.
type queue struct {
	batches list.List
	lastID  uint64
	ordered bool
	epoch   int
	// lastFailed is where the turn to probe has got to, if anywhere.
	lastFailed *list.Element

	// Own spans have an allowance apart, so that they never evict other data.
	memory, disk, own budget
	// oversized are the batches that would not fit in an empty queue. They
	// stay only while in flight, and push out no others.
	oversized []*batch
}

func (q *queue) init(cfg *Config) {
	q.ordered = cfg.Ordered
	q.memory.limit, q.disk.limit = cfg.QueueBytes, cfg.SpoolBytes
	q.own.limit = max(cfg.QueueBytes/16, minOwnBytes)
}

func (q *queue) push(b *batch) {
	q.lastID = b.id
	q.own.used += int64(b.ownBytes)
	b.place = q.batches.PushBack(b)
}

// charge makes b count toward the limit of the place where it is kept.
func (q *queue) charge(b *batch) {
	b.budget, b.cost = &q.memory, int64(b.size-b.ownBytes)
	if b.onDisk {
		b.budget, b.cost = &q.disk, spool.DiskBytes(b.size-b.ownBytes)
	}
	if b.cost > b.budget.limit {
		q.oversized, b.cost = append(q.oversized, b), 0
	}
	b.budget.used += b.cost
}

func (q *queue) remove(b *batch) {
	if q.lastFailed == b.place {
		q.lastFailed = b.place.Prev()
	}
	q.batches.Remove(b.place)
	q.own.used -= int64(b.ownBytes)
	if b.budget != nil {
		b.budget.used -= b.cost
	}
	b.place, b.data = nil, nil
}

// from yields the batches from e on. The one yielded may be removed.
func from(e *list.Element) iter.Seq[*batch] {
	return func(yield func(*batch) bool) {
		for e != nil {
			b := e.Value.(*batch)
			if e = e.Next(); !yield(b) {
				return
			}
		}
	}
}

func (q *queue) all() iter.Seq[*batch] { return from(q.batches.Front()) }

// holdsUpTo reports whether a batch with that id or a lower one is unfinished.
func (q *queue) holdsUpTo(id uint64) bool {
	front := q.batches.Front()
	return front != nil && front.Value.(*batch).id <= id
}

// next returns the batch to send now or, failing that, when one will be ready.
//
// While the destination is failing, the batches that have not failed go first,
// and the others take turns. Own spans go last, because their attempts would
// leave no trace of the outage. Batches that keep failing may not take the last
// slot, or a few that hang would hold them all.
func (q *queue) next(now time.Time, failing, lastSlot bool) (chosen *batch, readyAt time.Time) {
	e := q.batches.Front()
	if failing && !q.ordered && q.lastFailed != nil {
		e = q.lastFailed.Next()
	}
	for range q.batches.Len() {
		e = cmp.Or(e, q.batches.Front())
		switch b := e.Value.(*batch); {
		case b.flying, lastSlot && b.failures > 1:
		case b.epoch == q.epoch && now.Before(b.notBefore):
			readyAt = earliest(readyAt, b.notBefore)
		case !failing || b.failures == 0 && !b.ownOnly():
			return b, time.Time{}
		case chosen == nil || chosen.ownOnly() && !b.ownOnly():
			chosen = b
		}
		if q.ordered {
			break
		}
		e = e.Next()
	}
	return chosen, readyAt
}

// merge returns first and the batches behind it that fit in the same request.
// Batches that failed together go again in ever smaller groups, in case one of
// them is the cause.
func (q *queue) merge(first *batch, room int) []*batch {
	merged := []*batch{first}
	if !first.mergeable() {
		return merged
	}
	room = room>>(2*first.failures) - first.size
	for b := range from(first.place.Next()) {
		if room -= b.size; room < 0 || len(merged) == maxMerged || !b.mergeable() || b.failures != first.failures {
			break
		}
		merged = append(merged, b)
	}
	return merged
}

// overflow yields the batches that must go for the queue to be within its
// limits. The caller removes each.
func (q *queue) overflow() iter.Seq[*batch] {
	return func(yield func(*batch) bool) {
		for _, b := range q.oversized {
			if !b.finished() && b.idle() && !yield(b) {
				return
			}
		}
		q.oversized = slices.DeleteFunc(q.oversized, (*batch).finished)
		for b := range q.all() {
			if q.memory.used <= q.memory.limit && q.disk.used <= q.disk.limit {
				return
			}
			if b.idle() && b.cost > 0 && b.budget.used > b.budget.limit && !yield(b) {
				return
			}
		}
	}
}
