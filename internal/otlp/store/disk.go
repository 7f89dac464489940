package store

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// A segment is what the store knows of a spool's segment that has batches
// waiting. Each of those has an entry, or is cold: known only by its place.
type segment struct {
	file *spool.Segment
	// space is what the file takes, and exempt the part that counts toward no limit.
	space, exempt int64
	// trimming says that its entries are being evicted one by one. Each then
	// counts as freed at once, though the file goes only with the last.
	trimming bool
	// begun says that some of it is done with, so that it has a progress file.
	begun bool
	cost  int64
	// divisible says that it may hold several batches, as no file of format 1
	// does. tied is then the most space that trimming it can fail to free.
	divisible bool
	tied      int64

	entries    int
	entrySpace int64

	cold spool.Ranges
	// coldSummary covers the cold batches, and perhaps others.
	coldSummary spool.Summary
	// loading says that a task is reading the records, so cold must not change.
	loading  bool
	failures int
}

// disk holds the entries that are in the spool, and counts its bytes.
type disk struct {
	// total is the limit for the directory, allowed what others leave of it, and
	// limit what of that is for batches.
	total, allowed, limit, used int64
	// processes is the number that use the directory, this one included.
	processes int64
	// tied is the sum of the segments'.
	tied  int64
	ratio costRatio

	entries  byAge
	segments map[*spool.Segment]*segment
	// cold are the segments that have cold batches, oldest first.
	cold []*segment

	// ahead is the number of entries with an ID up to aheadOf.
	ahead   int
	aheadOf uint64
}

// share sets the limit, given what others hold. However much that is, it gets an
// equal part, and they give way when they notice.
func (d *disk) share(s spool.Scan) {
	d.allowed, d.processes = max(d.total-s.OtherBytes, d.total/int64(s.Others+1)), int64(s.Running+1)
	// This leaves room for what a segment that is being trimmed still takes, with
	// its progress file.
	d.limit = d.allowed - min(spool.SegmentBytes(d.total)+spool.Blocks(1), d.allowed/4)
}

// room returns what the batches may take now. The limit holds back more than is
// needed where files go whole, and a full spool of format 1 would not fit in it.
func (d *disk) room() int64 { return max(d.limit, d.allowed-d.tied) }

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
	cost := spool.Blocks(s.space) - s.exempt
	if s.begun {
		cost += spool.Blocks(1)
	}
	var tied int64
	if s.divisible {
		tied = spool.Blocks(s.space) + spool.Blocks(1)
	}
	switch {
	case len(s.cold) > 0:
	case s.entries == 0:
		cost, tied = 0, 0
		delete(d.segments, s.file)
	case s.trimming:
		cost = s.entrySpace
	}
	d.used, s.cost = d.used-s.cost+cost, cost
	d.tied, s.tied = d.tied-s.tied+tied, tied
}

// add takes an entry that has a record.
func (d *disk) add(e *Entry) {
	s, space := d.segmentOf(e.record.Segment), e.record.Space()
	e.cost = e.share(space)
	s.divisible = s.divisible || e.record.SegmentSpace > 0 // it is being appended to
	s.space, s.exempt = max(s.space, e.record.SegmentSpace), s.exempt+space-e.cost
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
	s.begun = s.begun || e.removed
	d.entries.remove(e)
	if e.ID <= d.aheadOf {
		d.ahead--
	}
	d.count(s)
}

// addCold takes a segment that was found in the spool.
func (d *disk) addCold(found spool.Found) {
	s := d.segmentOf(found.Segment)
	s.space, s.cold, s.coldSummary = found.Space, found.Waiting, found.Summary
	s.divisible = found.Summary.Batches > 1
	s.begun = found.Waiting.Items() < found.Summary.Items
	d.insertCold(s)
	d.count(s)
}

// unload turns an entry into a cold batch.
func (d *disk) unload(e *Entry) {
	s := d.segments[e.record.Segment]
	moves := len(s.cold) == 0 || e.ID < s.coldSummary.MinID
	if moves && len(s.cold) > 0 {
		d.removeCold(s)
	}
	s.cold.AddAll(e.waiting, e.record.Range().Lo)
	s.coldSummary.Add(e.Batch)
	if moves {
		d.insertCold(s)
	}
	d.remove(e)
}

// takeCold returns the cold items of s, which then has none. Call count once
// those that stay have entries.
func (d *disk) takeCold(s *segment) (spool.Ranges, spool.Summary) {
	d.removeCold(s)
	cold, summary := s.cold, s.coldSummary
	s.cold, s.coldSummary = nil, spool.Summary{}
	return cold, summary
}

func (d *disk) insertCold(s *segment) {
	i := sort.Search(len(d.cold), func(i int) bool { return d.cold[i].coldSummary.MinID > s.coldSummary.MinID })
	d.cold = slices.Insert(d.cold, i, s)
}

func (d *disk) removeCold(s *segment) {
	if d.cold[0] == s { // as it nearly always is, and without moving the rest
		d.cold[0], d.cold = nil, d.cold[1:]
		return
	}
	i, _ := slices.BinarySearchFunc(d.cold, s.coldSummary.MinID, func(c *segment, id uint64) int { return cmp.Compare(c.coldSummary.MinID, id) })
	i += slices.Index(d.cold[i:], s)
	d.cold = slices.Delete(d.cold, i, i+1)
}

// horizon returns an ID that no cold batch is below.
func (d *disk) horizon() uint64 {
	if len(d.cold) == 0 {
		return math.MaxUint64
	}
	return d.cold[0].coldSummary.MinID
}

// entriesAhead returns the number of entries that come before every cold batch.
func (d *disk) entriesAhead() int {
	if horizon := d.horizon(); horizon != d.aheadOf {
		d.ahead, d.aheadOf = 0, horizon
		for _, e := range d.entries {
			if e.ID <= horizon {
				d.ahead++
			}
		}
	}
	return d.ahead
}
