package store

import (
	"slices"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// disk holds the entries that are in the spool, and counts its bytes.
type disk struct {
	// total is the limit for the directory, allowed what other processes leave of it,
	// and limit what of that is for batches.
	total, allowed, limit int64
	// granted is what allowed would be without the ceiling, which the store's user sets.
	granted, ceiling int64
	// largest is the most that one batch may take.
	largest int64
	// used and unreclaimable are sums over the segments.
	used, unreclaimable int64
	writtenSinceScan    int64
	// processes is the number that use the directory, this one included.
	processes int64
	ratio     costRatio

	segments        map[*spool.Segment]*segment
	sparse          map[*segment]bool
	compactionFails bool
	ready, deferred index
}

func newDisk(total int64) *disk {
	return &disk{total: total, ceiling: total, segments: map[*spool.Segment]*segment{}, sparse: map[*segment]bool{}, deferred: index{deferred: true}}
}

func (d *disk) indexes() [2]*index { return [...]*index{&d.ready, &d.deferred} }

func (d *disk) indexOf(e *Entry) *index {
	if e.deferred {
		return &d.deferred
	}
	return &d.ready
}

// setLimit sets the space that this process is allowed. share is what that would be
// without stranded data, which must not make a batch count as too large.
func (d *disk) setLimit(allowed, share int64, processes int) {
	d.granted, d.largest, d.processes = allowed, d.forBatches(share), int64(processes)
	d.setCeiling(d.ceiling)
}

func (d *disk) setCeiling(ceiling int64) {
	d.ceiling, d.allowed = ceiling, min(d.granted, ceiling)
	d.limit = d.forBatches(d.allowed)
}

// forBatches leaves room for what a segment that is being trimmed still takes, with its
// progress file.
func (d *disk) forBatches(space int64) int64 {
	return space - min(spool.SegmentBytes(d.total)+spool.Blocks(1), space/4)
}

// room returns what the batches may take now. That is more than the limit if little is
// unreclaimable, so that a full spool of format 1 still fits.
func (d *disk) room() int64 { return max(d.limit, d.allowed-d.unreclaimable) }

// likelyFree returns how much more this process can write if the others write as fast.
func (d *disk) likelyFree() int64 {
	equalPart := min(d.total/d.processes-(d.allowed-d.limit), d.limit)
	return max((d.limit-d.used)/d.processes, equalPart-d.used)
}

// slack returns how far used may rise before the space of finished batches is freed. It is
// zero if that space may never be.
func (d *disk) slack() int64 {
	if d.compactionFails {
		return 0
	}
	return spool.SegmentBytes(d.total)
}

func (d *disk) segmentOf(file *spool.Segment) *segment {
	s := d.segments[file]
	if s == nil {
		s = &segment{file: file}
		d.segments[file] = s
	}
	return s
}

// count brings the cost of s up to date, and forgets it if nothing in it waits.
func (d *disk) count(s *segment) {
	cost := spool.Blocks(s.space) - s.uncounted
	if s.hasProgress {
		cost += spool.Blocks(1)
	}
	var unreclaimable int64
	if s.multiBatch {
		unreclaimable = spool.Blocks(s.space) + spool.Blocks(1)
	}
	switch {
	case len(s.pages) > 0:
	case s.entries == 0:
		cost, unreclaimable = 0, 0
		delete(d.segments, s.file)
	case s.trimming:
		cost = s.entrySpace
	}
	if d.segments[s.file] == s && s.sparse() {
		d.sparse[s] = true
	} else {
		delete(d.sparse, s)
	}
	d.used, s.cost = d.used-s.cost+cost, cost
	d.unreclaimable, s.unreclaimable = d.unreclaimable-s.unreclaimable+unreclaimable, unreclaimable
}

// add takes an entry that has a record.
func (d *disk) add(e *Entry) {
	s, space := d.segmentOf(e.record.Segment), e.record.Space()
	e.cost = e.counted(space)
	s.multiBatch = s.multiBatch || e.record.SegmentSpace > 0 // it is being appended to
	s.space, s.uncounted = max(s.space, e.record.SegmentSpace), s.uncounted+space-e.cost
	s.entries, s.entrySpace, s.pins = s.entries+1, s.entrySpace+e.cost, s.pins+e.pins
	if d.indexOf(e).add(e); e.deferred {
		s.deferred++
	}
	d.count(s)
}

func (d *disk) remove(e *Entry) {
	s := d.segments[e.record.Segment]
	s.entries, s.entrySpace, s.pins, e.cost = s.entries-1, s.entrySpace-e.cost, s.pins-e.pins, 0
	s.hasProgress = s.hasProgress || e.removed
	if d.indexOf(e).remove(e); e.deferred {
		s.deferred--
	}
	d.count(s)
}

// setDeferred moves e to the other index.
func (d *disk) setDeferred(e *Entry, deferred bool) {
	d.indexOf(e).remove(e)
	e.deferred = deferred
	d.indexOf(e).add(e)
	if s := d.segments[e.record.Segment]; deferred {
		s.deferred++
	} else {
		s.deferred--
	}
}

// addFound takes a segment that was found in the spool.
func (d *disk) addFound(found spool.Found) {
	s := d.segmentOf(found.Segment)
	s.space, s.pages = found.Space, []*page{{index: &d.ready, segment: s, items: found.Waiting, summary: found.Summary, space: found.Space}}
	s.multiBatch = found.Summary.Batches > 1
	s.hasProgress = found.Waiting.Items() < found.Summary.Items
	d.ready.addPage(s.pages[0])
	d.ready.unloadedItems += int64(found.Waiting.Items())
	d.count(s)
}

// unload replaces an entry by its items in a page. It returns false if that page is
// being loaded.
func (d *disk) unload(e *Entry) bool {
	s, x := d.segments[e.record.Segment], d.indexOf(e)
	p := s.pageIn(x)
	moves := p == nil || e.ID < p.summary.MinID
	switch {
	case p == nil:
		p = &page{index: x, segment: s}
		s.pages = append(s.pages, p)
	case p.loading:
		return false
	case moves:
		x.removePage(p)
	}
	p.items.AddAll(e.waiting, e.record.Range().Lo)
	x.unloadedItems += int64(e.waiting.Items())
	p.summary.Add(e.Batch)
	p.space += e.cost
	if moves {
		x.addPage(p)
	}
	d.remove(e)
	return true
}

// removePage forgets p. Call count for its segment once the batches that stay have entries.
func (d *disk) removePage(p *page) {
	p.index.removePage(p)
	p.index.unloadedItems -= int64(p.items.Items())
	p.segment.pages = slices.DeleteFunc(p.segment.pages, func(other *page) bool { return other == p })
}
