package store

import (
	"slices"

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

	// entries is the number of its batches that have one, deferred how many of those
	// are, and entrySpace their cost.
	entries, deferred int
	entrySpace        int64
	// pages hold the other batches. There is at most one for each index.
	pages []*page

	// pins is the sum of its entries'.
	pins int
	// overhead is the space that the last compaction could not free.
	overhead int64
}

// waitingSpace returns the space of the batches that are not finished.
func (s *segment) waitingSpace() int64 {
	space := s.entrySpace
	for _, p := range s.pages {
		space += p.space
	}
	return space
}

// sparse reports whether compacting is worth it: a quarter of the file would go. So no
// batch is copied often, and the spool takes at most a third more than its backlog.
func (s *segment) sparse() bool {
	return s.multiBatch && !s.trimming && s.uncounted == 0 && s.space-s.overhead-s.waitingSpace() >= max(s.space/4, spool.Blocks(1))
}

// pageIn returns the page that s has in x, or nil.
func (s *segment) pageIn(x *index) *page {
	if i := slices.IndexFunc(s.pages, func(p *page) bool { return p.index == x }); i >= 0 {
		return s.pages[i]
	}
	return nil
}

// onlyDeferred reports whether the file goes once its deferred batches have.
func (s *segment) onlyDeferred() bool {
	return s.entries == s.deferred && !slices.ContainsFunc(s.pages, func(p *page) bool { return !p.index.deferred })
}
