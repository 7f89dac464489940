package store

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// A page is the unloaded batches that an index has in one segment.
type page struct {
	index   *index
	segment *segment
	// items are the waiting ones, and summary and space cover at least their batches.
	items   spool.Ranges
	summary spool.Summary
	space   int64
	// loading says that a task is reading the records, so items must not change.
	loading      bool
	loadFailures int
}

// An index orders batches on disk by age. Each has an entry, or is in a page. Deferred
// batches have an index of their own, so that the others never wait for them.
type index struct {
	deferred bool
	entries  byAge
	pages    []*page // oldest first
	// unloadedItems adds up those of the pages.
	unloadedItems int64

	// ahead caches the number of entries with an ID up to aheadOf.
	ahead   int
	aheadOf uint64
}

func (x *index) add(e *Entry) {
	x.entries.add(e)
	if e.ID <= x.aheadOf {
		x.ahead++
	}
}

func (x *index) remove(e *Entry) {
	x.entries.remove(e)
	if e.ID <= x.aheadOf {
		x.ahead--
	}
}

func (x *index) addPage(p *page) {
	i := sort.Search(len(x.pages), func(i int) bool { return x.pages[i].summary.MinID > p.summary.MinID })
	x.pages = slices.Insert(x.pages, i, p)
}

func (x *index) removePage(p *page) {
	if x.pages[0] == p { // as it nearly always is, and without moving the rest
		x.pages[0], x.pages = nil, x.pages[1:]
		return
	}
	i, _ := slices.BinarySearchFunc(x.pages, p.summary.MinID, func(c *page, id uint64) int { return cmp.Compare(c.summary.MinID, id) })
	i += slices.Index(x.pages[i:], p)
	x.pages = slices.Delete(x.pages, i, i+1)
}

// oldestPage returns the oldest page if it may be dropped, and otherwise nil.
func (x *index) oldestPage() *page {
	if len(x.pages) == 0 || x.pages[0].loading {
		return nil
	}
	return x.pages[0]
}

// loadedUpTo returns an ID that no unloaded batch is below.
func (x *index) loadedUpTo() uint64 {
	if len(x.pages) == 0 {
		return math.MaxUint64
	}
	return x.pages[0].summary.MinID
}

// entriesAhead returns the number of entries that come before every unloaded batch.
func (x *index) entriesAhead() int {
	if upTo := x.loadedUpTo(); upTo != x.aheadOf {
		x.ahead, x.aheadOf = 0, upTo
		for _, e := range x.entries {
			if e.ID <= upTo {
				x.ahead++
			}
		}
	}
	return x.ahead
}
