package store

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// scanEvery bounds how long a deleted directory, or the data of a process that
// has ended, goes unnoticed.
const scanEvery = 5 * time.Second

// A scanner has the spool's directory scanned, and acts on what is found.
type scanner struct {
	cfg      *Config
	spool    *spool.Spool // nil if there is none
	disk     *disk
	entries  *Entries
	evictor  *Evictor
	listener Listener
	warn     func(error)

	first spool.Scan // that of Open, until start
	due   time.Time
	// lockLost says that the last scan found the lock deleted, so segments may be too.
	lockLost bool
}

func (s *scanner) start(now time.Time) {
	s.disk.setLimit(s.first)
	s.add(s.first)
	s.first, s.due = spool.Scan{}, now.Add(scanEvery)
}

// add queues what a scan has adopted.
func (s *scanner) add(scan spool.Scan) {
	if len(scan.Notes) > 0 {
		s.listener.FoundNotes(scan.Notes)
	}
	for _, found := range scan.Segments {
		s.entries.lastID = max(s.entries.lastID, found.Summary.MaxID)
		s.disk.addFound(found)
		s.listener.Found(found.Waiting.Items())
	}
}

func (s *scanner) next(adopt bool, now time.Time) (task, time.Time) {
	// Other processes may be writing as fast, and the limit is for them all.
	wroteMuch := s.cfg.Shared && s.disk.writtenSinceScan > s.cfg.SpoolBytes/16
	switch {
	case s.spool == nil:
		return nil, time.Time{}
	case s.lockLost:
		s.lockLost = false
		return s.findMissing(), time.Time{}
	case now.Before(s.due) && !wroteMuch && !s.spool.LockLost():
		return nil, s.due
	}
	s.due, s.disk.writtenSinceScan = now.Add(scanEvery), 0
	return func() func(time.Time) {
		scan, err := s.spool.Scan(adopt)
		if err != nil {
			s.warn(fmt.Errorf("the spool's directory cannot be used: %w", err))
		}
		return func(time.Time) {
			// A scan that adopts nothing tries no locks, and takes every part for a
			// running process. Trimming to its share would delete data needlessly.
			if err == nil && adopt {
				s.disk.setLimit(scan)
			}
			s.add(scan)
			s.lockLost = scan.LockLost
		}
	}, time.Time{}
}

func (s *scanner) findMissing() task {
	files := slices.Collect(maps.Keys(s.disk.segments))
	return func() func(time.Time) {
		missing := map[*spool.Segment]bool{}
		for _, file := range files {
			missing[file] = file.Missing()
		}
		return func(time.Time) { s.evictor.evictMissing(missing) }
	}
}
