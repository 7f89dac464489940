package store

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// Entries takes each batch from Add to Remove, and keeps the counts of memory and disk
// in step as its bytes move.
type Entries struct {
	memory *memory
	disk   *disk
	spool  *spool.Spool // nil if there is none
	codec  *spool.Codec

	lastID uint64
	// pins is the sum of the entries'. Nearly all are for requests in flight.
	pins int
	// oversized entries would not fit in an empty store. They stay only while
	// they are pinned, and push out no others.
	oversized []*Entry
}

// Add returns an entry that owns data. It counts toward a limit once Keep is called,
// unless it is exempt.
func (s *Entries) Add(data []byte, items int, exempt bool, now time.Time) *Entry {
	s.lastID = max(s.lastID+1, uint64(max(now.UnixNano(), 0)))
	e := &Entry{Batch: spool.Batch{ID: s.lastID, Born: now, Items: items, Size: len(data)}, raw: data, exempt: exempt}
	e.waiting = spool.Ranges{{Hi: items}}
	s.memory.add(e)
	return e
}

// ShouldCompress reports whether e should be compressed before it is kept in
// memory: if there is a backlog, or room is getting short.
func (s *Entries) ShouldCompress(e *Entry, backlog bool) bool {
	return !e.exempt && (backlog || s.memory.crowded(s.memory.costOf(e)))
}

// Keep makes e count toward the limit of the place where it is. It returns
// false if e alone is over that limit.
func (s *Entries) Keep(e *Entry) (fits bool) {
	e.kept = true
	if !e.OnDisk() {
		s.checkSize(e, s.memory.costOf(e), s.memory.limit)
		s.memory.count(e)
	}
	return !e.oversized
}

func (s *Entries) checkSize(e *Entry, cost, limit int64) {
	if cost > limit {
		e.oversized, s.oversized = true, append(s.oversized, e)
	}
}

// SetDeferred says whether e may wait for long while later batches are sent. Such an
// entry is the first to be evicted, and neither LoadedUpTo nor the loading of the others
// takes account of it. If it is unloaded, it is still deferred when it is loaded again,
// but not after a restart.
func (s *Entries) SetDeferred(e *Entry, deferred bool) {
	switch {
	case e.removed || e.deferred == deferred:
	case e.OnDisk():
		s.disk.setDeferred(e, deferred)
	default:
		s.memory.setDeferred(e, deferred)
	}
}

// Settle notes that the items of e from lo up to hi are delivered or lost. Ranges
// may come in any order, and may overlap.
func (s *Entries) Settle(e *Entry, lo, hi int) {
	if lo < hi {
		e.waiting = e.waiting.Without(spool.Ranges{{Lo: lo, Hi: hi}})
	}
	s.release(e)
}

// Remove frees e. Bytes in memory stay readable through the Refs that pin it.
func (s *Entries) Remove(e *Entry) {
	e.removed = true
	if e.OnDisk() {
		s.disk.remove(e)
	} else {
		s.memory.remove(e)
	}
	s.Settle(e, 0, e.Items)
}

// Pin keeps e from being evicted or unloaded, and its bytes from being reused,
// until Unpin.
func (s *Entries) Pin(e *Entry) Ref {
	s.addPins(e, 1)
	return Ref{
		entry: e, spool: s.spool, codec: s.codec,
		batch: e.Batch, raw: e.raw, compressed: e.compressed, record: e.record,
	}
}

// Unpin ends a pin, and keeps what was compressed or written through its Ref.
func (s *Entries) Unpin(r *Ref) {
	e := r.entry
	s.addPins(e, -1)
	switch {
	case r.record != nil:
		s.written(e, r.record)
	case r.compressed != nil && e.compressed == nil && !e.removed && !e.OnDisk():
		e.compressed = r.compressed
		s.memory.ratio.add(e, s.memory.costOf(e))
		if e.kept {
			s.memory.count(e)
		}
	}
	s.release(e)
}

func (s *Entries) addPins(e *Entry, n int) {
	e.pins, s.pins = e.pins+n, s.pins+n
	if e.OnDisk() && !e.removed {
		s.disk.segments[e.record.Segment].pins += n
	}
}

// written moves e to the disk, where record holds it. Call release next.
func (s *Entries) written(e *Entry, record *spool.Record) {
	switch {
	case record == e.record:
	case e.removed || e.OnDisk():
		s.spool.Finish(record, spool.Range{Hi: e.Items}) // this copy is not needed
	default:
		s.memory.remove(e)
		e.record = record
		s.checkSize(e, e.counted(record.Space()), s.disk.largest)
		s.disk.add(e)
		s.disk.ratio.add(e, e.cost)
		s.disk.writtenSinceScan += e.cost
	}
}

// writtenLate is written for an entry whose caller had stopped waiting.
func (s *Entries) writtenLate(e *Entry, record *spool.Record) {
	s.written(e, record)
	s.release(e)
}

// release frees what is no longer needed of e, in memory and on disk.
func (s *Entries) release(e *Entry) {
	if e.rejections == 0 && e.OnDisk() {
		for _, settled := range (spool.Ranges{{Hi: e.Items}}).Without(e.waiting) {
			s.spool.Finish(e.record, settled)
		}
	}
	if left := e.LeftMemory; left != nil && (e.removed || e.OnDisk()) {
		e.LeftMemory = nil
		left()
	}
	if e.pins > 0 {
		return
	}
	if e.removed || e.OnDisk() || e.compressed != nil {
		encode.Recycle(e.raw)
		e.raw = nil
	}
	if e.removed || e.OnDisk() {
		e.compressed = nil
	}
}

// LastID returns the ID of the newest batch there has been.
func (s *Entries) LastID() uint64 { return s.lastID }

// LoadedUpTo returns an ID below which every waiting batch that is not deferred has an
// entry. It is the highest possible if all have.
func (s *Entries) LoadedUpTo() uint64 { return s.disk.ready.loadedUpTo() }

// allEntries returns the heaps that together hold every entry.
func allEntries(m *memory, d *disk) [5]*byAge {
	return [...]*byAge{&m.ready, &m.deferred, &m.exempt, &d.ready.entries, &d.deferred.entries}
}
