package store

import (
	"container/heap"
	"container/list"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// An Entry is one batch's bytes. Its ID is higher than that of every entry
// before it, also across restarts. One adopted from another process keeps its ID,
// which is also a time, and may equal another's.
type Entry struct {
	spool.Batch
	// Value is the user's own.
	Value any
	// LeftMemory, if it is not nil, is called once: when the entry is in the spool or removed.
	LeftMemory func()

	waiting spool.Ranges

	// The bytes are in the first of these that is not nil. An earlier form stays
	// beside a later one only while the entry is pinned.
	raw        []byte
	compressed pieces
	record     *spool.Record

	// exempt entries, which hold the exporters' own spans, count toward no limit while
	// they are in memory.
	exempt   bool
	deferred bool
	pins     int
	// rejections counts the rejected ranges that are still to be set aside. Until
	// they are, the spool is not told what is settled.
	rejections int
	// kept says that the entry counts toward a limit, unless it is oversized. removed
	// says that it was removed or unloaded.
	kept, oversized, removed bool
	// cost is what it adds to the count of memory or of the disk.
	cost int64

	index   int           // in its heap
	pending *list.Element // in the list of those to compress or write
}

// Waiting returns the items that are not settled, numbered from 0. The caller must not
// change the result.
func (e *Entry) Waiting() spool.Ranges { return e.waiting }

// Deferred returns what Entries.SetDeferred was last told of the batch.
func (e *Entry) Deferred() bool { return e.deferred }

// OnDisk reports whether the entry would survive the process.
func (e *Entry) OnDisk() bool { return e.record != nil }

// counted returns the part of space that counts toward a limit.
func (e *Entry) counted(space int64) int64 {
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
