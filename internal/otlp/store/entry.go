package store

import (
	"container/heap"
	"container/list"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// An Entry is one batch's bytes. Its ID is higher than that of every entry
// before it, also across restarts. One adopted from another process has the ID
// that it was given there, which fits in by time and may equal another's.
type Entry struct {
	spool.Batch
	waiting spool.Ranges
	// Value is the user's own.
	Value any

	// The bytes are in the first of these that is not nil. An earlier form stays
	// beside a later one only while the entry is pinned.
	raw    []byte
	packed pieces
	record *spool.Record

	// exempt entries count toward no limit while they are in memory.
	exempt bool
	pins   int
	// asides counts the rejected parts that are still to be set aside. Until
	// then the spool is not told that they are done with.
	asides int
	// kept says that the entry counts toward a limit, unless it is oversized.
	kept, oversized, removed bool
	cost                     int64

	index   int           // in its heap
	pending *list.Element // in the list of those to compress or write
}

// Waiting returns the items that are not settled, numbered from 0. The caller must not
// change the result.
func (e *Entry) Waiting() spool.Ranges { return e.waiting }

// OnDisk reports whether the entry would survive the process.
func (e *Entry) OnDisk() bool { return e.record != nil }

// share returns the part of space that counts toward a limit.
func (e *Entry) share(space int64) int64 {
	if e.oversized || e.exempt && !e.OnDisk() {
		return 0
	}
	return space
}

// byAge is a heap of entries with the oldest on top.
type byAge []*Entry

func (h byAge) Len() int           { return len(h) }
func (h byAge) Less(i, j int) bool { return h[i].ID < h[j].ID }

func (h byAge) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *byAge) Push(x any) {
	e := x.(*Entry)
	e.index, *h = len(*h), append(*h, e)
}

func (h *byAge) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return e
}

func (h *byAge) add(e *Entry)    { heap.Push(h, e) }
func (h *byAge) remove(e *Entry) { heap.Remove(h, e.index) }

// oldestUnpinned returns the oldest entry that may be evicted, or nil. It takes
// time in proportion to the pinned entries that are older.
func (h byAge) oldestUnpinned() *Entry { return h.oldestUnpinnedBelow(0) }

func (h byAge) oldestUnpinnedBelow(i int) *Entry {
	if i >= len(h) {
		return nil
	}
	if h[i].pins == 0 {
		return h[i]
	}
	left, right := h.oldestUnpinnedBelow(2*i+1), h.oldestUnpinnedBelow(2*i+2)
	if left == nil || right != nil && right.ID < left.ID {
		return right
	}
	return left
}
