package store

import "container/list"

// overhead is what an exporter holds for a waiting batch besides its bytes: the
// entry, and the state of the scheduler and the observer. A test in package otlp
// compares it with the heap.
const overhead = 832

// memory holds the entries that are not on disk, and counts their bytes.
type memory struct {
	limit, used int64
	ratio       costRatio
	// toDisk says that there is a spool, where the entries ought to be.
	toDisk bool
	// Exempt entries have a heap of their own, since evicting one would free nothing.
	ready, deferred, exempt byAge
	// pending are the kept entries that are not yet compressed or, with a spool,
	// not yet written.
	pending list.List
}

func (m *memory) heapOf(e *Entry) *byAge {
	switch {
	case e.exempt:
		return &m.exempt
	case e.deferred:
		return &m.deferred
	}
	return &m.ready
}

// setDeferred moves e to the other heap.
func (m *memory) setDeferred(e *Entry, deferred bool) {
	m.heapOf(e).remove(e)
	e.deferred = deferred
	m.heapOf(e).add(e)
}

func (m *memory) add(e *Entry) { m.heapOf(e).add(e) }

func (m *memory) remove(e *Entry) {
	m.heapOf(e).remove(e)
	m.set(e, 0, false)
}

// count brings the cost of a kept entry up to date.
func (m *memory) count(e *Entry) {
	m.set(e, m.costOf(e), !e.exempt && (m.toDisk || e.compressed == nil))
}

func (m *memory) costOf(e *Entry) int64 {
	held := cap(e.raw)
	if e.compressed != nil {
		held = e.compressed.held()
	}
	return e.counted(int64(held) + overhead)
}

func (m *memory) set(e *Entry, cost int64, pending bool) {
	m.used, e.cost = m.used-e.cost+cost, cost
	switch {
	case pending && e.pending == nil:
		e.pending = m.pending.PushBack(e)
	case !pending && e.pending != nil:
		m.pending.Remove(e.pending)
		e.pending = nil
	}
}

// crowded reports whether that many more bytes would take more than half of the
// room. The other half is for what arrives while the first is compressed.
func (m *memory) crowded(more int64) bool { return m.used+more > m.limit/2 }
