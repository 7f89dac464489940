package store

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// A segment is what the store knows of a spool's segment that has batches
// waiting. Each of those has an entry, or is unloaded.
type segment struct {
	file *spool.Segment
	// space is what the file takes, uncounted the part of it that oversized entries
	// take, and cost what the segment adds to disk.used.
	space, uncounted, cost int64
	// trimming says that its entries are being evicted one by one. Each then
	// counts as freed at once, though the file goes only with the last.
	trimming    bool
	hasProgress bool
	// multiBatch says that it may hold several batches, as no file of format 1 does.
	// unreclaimable is then the space that stays in use until its last batch is removed.
	multiBatch    bool
	unreclaimable int64

	// entries is the number of its batches that have one, and entrySpace their cost.
	entries    int
	entrySpace int64

	// unloaded is the waiting items of the other batches, and unloadedSummary covers at
	// least those batches.
	unloaded        spool.Ranges
	unloadedSummary spool.Summary
	// loading says that a task is reading the records, so unloaded must not change.
	loading      bool
	loadFailures int
}

// disk holds the entries that are in the spool, and counts its bytes.
type disk struct {
	// total is the limit for the directory, allowed what other processes leave of it,
	// and limit what of that is for batches.
	total, allowed, limit int64
	// used and unreclaimable are sums over the segments.
	used, unreclaimable int64
	writtenSinceScan    int64
	// processes is the number that use the directory, this one included.
	processes int64
	ratio     costRatio

	entries  byAge
	segments map[*spool.Segment]*segment
	// unloaded are the segments that have unloaded batches, oldest first.
	unloaded []*segment

	// ahead caches the number of entries with an ID up to aheadOf.
	ahead   int
	aheadOf uint64
}

// setLimit sets the limit, given what other processes hold. However much that is, this
// one gets an equal share, and they shrink after their next scan.
func (d *disk) setLimit(s spool.Scan) {
	d.allowed, d.processes = max(d.total-s.OtherBytes, d.total/int64(s.Others+1)), int64(s.Running+1)
	// This leaves room for what a segment that is being trimmed still takes, with
	// its progress file.
	d.limit = d.allowed - min(spool.SegmentBytes(d.total)+spool.Blocks(1), d.allowed/4)
}

// room returns what the batches may take now. That is more than the limit if little is
// unreclaimable, so that a full spool of format 1 still fits.
func (d *disk) room() int64 { return max(d.limit, d.allowed-d.unreclaimable) }

// likelyFree returns how much more this process can write if the others write as fast.
func (d *disk) likelyFree() int64 {
	equalPart := min(d.total/d.processes-(d.allowed-d.limit), d.limit)
	return max((d.limit-d.used)/d.processes, equalPart-d.used)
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
	case len(s.unloaded) > 0:
	case s.entries == 0:
		cost, unreclaimable = 0, 0
		delete(d.segments, s.file)
	case s.trimming:
		cost = s.entrySpace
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
	s.entries, s.entrySpace = s.entries+1, s.entrySpace+e.cost
	d.entries.add(e)
	if e.ID <= d.aheadOf {
		d.ahead++
	}
	d.count(s)
}

func (d *disk) remove(e *Entry) {
	s := d.segments[e.record.Segment]
	s.entries, s.entrySpace, e.cost = s.entries-1, s.entrySpace-e.cost, 0
	s.hasProgress = s.hasProgress || e.removed
	d.entries.remove(e)
	if e.ID <= d.aheadOf {
		d.ahead--
	}
	d.count(s)
}

// addFound takes a segment that was found in the spool.
func (d *disk) addFound(found spool.Found) {
	s := d.segmentOf(found.Segment)
	s.space, s.unloaded, s.unloadedSummary = found.Space, found.Waiting, found.Summary
	s.multiBatch = found.Summary.Batches > 1
	s.hasProgress = found.Waiting.Items() < found.Summary.Items
	d.insertUnloaded(s)
	d.count(s)
}

// unload replaces an entry by its items in the segment.
func (d *disk) unload(e *Entry) {
	s := d.segments[e.record.Segment]
	moves := len(s.unloaded) == 0 || e.ID < s.unloadedSummary.MinID
	if moves && len(s.unloaded) > 0 {
		d.removeUnloaded(s)
	}
	s.unloaded.AddAll(e.waiting, e.record.Range().Lo)
	s.unloadedSummary.Add(e.Batch)
	if moves {
		d.insertUnloaded(s)
	}
	d.remove(e)
}

// takeUnloaded returns the unloaded items of s, which then has none. Call count once
// those that stay have entries.
func (d *disk) takeUnloaded(s *segment) (spool.Ranges, spool.Summary) {
	d.removeUnloaded(s)
	unloaded, summary := s.unloaded, s.unloadedSummary
	s.unloaded, s.unloadedSummary = nil, spool.Summary{}
	return unloaded, summary
}

func (d *disk) insertUnloaded(s *segment) {
	i := sort.Search(len(d.unloaded), func(i int) bool { return d.unloaded[i].unloadedSummary.MinID > s.unloadedSummary.MinID })
	d.unloaded = slices.Insert(d.unloaded, i, s)
}

func (d *disk) removeUnloaded(s *segment) {
	if d.unloaded[0] == s { // as it nearly always is, and without moving the rest
		d.unloaded[0], d.unloaded = nil, d.unloaded[1:]
		return
	}
	i, _ := slices.BinarySearchFunc(d.unloaded, s.unloadedSummary.MinID, func(c *segment, id uint64) int { return cmp.Compare(c.unloadedSummary.MinID, id) })
	i += slices.Index(d.unloaded[i:], s)
	d.unloaded = slices.Delete(d.unloaded, i, i+1)
}

// loadedUpTo returns an ID that no unloaded batch is below.
func (d *disk) loadedUpTo() uint64 {
	if len(d.unloaded) == 0 {
		return math.MaxUint64
	}
	return d.unloaded[0].unloadedSummary.MinID
}

// entriesAhead returns the number of entries that come before every unloaded batch.
func (d *disk) entriesAhead() int {
	if upTo := d.loadedUpTo(); upTo != d.aheadOf {
		d.ahead, d.aheadOf = 0, upTo
		for _, e := range d.entries {
			if e.ID <= upTo {
				d.ahead++
			}
		}
	}
	return d.ahead
}
