package store

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// compactRetry is the wait after a compaction has failed.
const compactRetry = 5 * time.Second

// A compactor frees the space of finished batches that share a segment with waiting ones,
// as they do when fresh data passes a backlog, or when some is deferred.
type compactor struct {
	disk      *disk
	spool     *spool.Spool
	warn      func(kind string, err error)
	notBefore time.Time
}

// choose returns a sparse segment that is not about to go by itself, or nil.
func (c *compactor) choose() *segment {
	var next *spool.Segment // to be sent
	if entries := c.disk.ready.entries; len(entries) > 0 {
		next = entries[0].record.Segment
	}
	for s := range c.disk.sparse {
		if s.pins == 0 && s.file != next && s.file.Sealed() {
			return s
		}
	}
	return nil
}

func (c *compactor) next(now time.Time) (task, time.Time) {
	s := c.choose()
	if s == nil {
		return nil, time.Time{}
	}
	if now.Before(c.notBefore) {
		return nil, c.notBefore
	}
	waiting := s.waitingSpace()
	return func() func(time.Time) {
		space, err := c.spool.Compact(s.file)
		if err != nil {
			c.warn("compact", fmt.Errorf("the spool cannot free the space of delivered data yet: %w", err))
		}
		return func(now time.Time) {
			c.disk.compactionFails = err != nil
			switch {
			case err != nil:
				c.notBefore = now.Add(compactRetry)
			case c.disk.segments[s.file] == s:
				if space > 0 {
					s.space = space
				}
				s.overhead = s.space - waiting
				c.disk.count(s)
			}
		}
	}, time.Time{}
}
