package store

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

const (
	// scanEvery bounds how long a deleted directory, or the data of a process that
	// has ended, goes unnoticed.
	scanEvery = 5 * time.Second
	// scansPerLimit is how often a process scans, at least, while it fills a shared spool.
	scansPerLimit = 16
)

// A scanner has the spool's directory scanned, and acts on what is found.
type scanner struct {
	cfg      *Config
	spool    *spool.Spool // nil if there is none
	disk     *disk
	entries  *Entries
	evictor  *Evictor
	stranded *stranded
	listener Listener
	warn     func(kind string, err error)

	first spool.Scan // that of Open, until start
	due   time.Time
	// crowdedAt is the use of the disk from which stranded data must make room, or zero.
	crowdedAt int64
	// lockLost says that the last scan found the lock deleted, so segments may be too.
	lockLost bool
}

func (s *scanner) start(now time.Time) {
	s.add(s.first, now)
	s.divide(s.first, now)
	s.first, s.due = spool.Scan{}, now.Add(scanEvery)
}

// add queues what a scan has adopted.
func (s *scanner) add(scan spool.Scan, now time.Time) {
	if len(scan.Notes) > 0 {
		s.listener.FoundNotes(scan.Notes)
	}
	for _, ruined := range scan.Ruined {
		s.listener.Found(ruined.Items)
		s.listener.Lost(ruined.Items, now, now, Unreadable(ruined.Err))
	}
	for _, found := range scan.Segments {
		s.entries.lastID = max(s.entries.lastID, found.Summary.MaxID)
		s.disk.addFound(found)
		s.listener.Found(found.Waiting.Items())
	}
}

// divide shares the limit with the other processes and the stranded data. Each may use
// what the rest leave free, and always an equal share.
func (s *scanner) divide(scan spool.Scan, now time.Time) {
	total, others, otherBytes := s.cfg.SpoolBytes, int64(scan.Others), scan.OtherBytes
	room, equalShare := int64(math.MaxInt64), total/(others+2)
	if s.cfg.Shared && !s.cfg.NeverEvict {
		needed := s.disk.used + min(s.disk.used, total/scansPerLimit) // by the next scan
		room = max(total-otherBytes-needed, equalShare)
	}
	s.crowdedAt = 0
	switch space := s.stranded.set(scan.Stranded, room, now); {
	case space == 0 || !s.cfg.Shared:
	case s.cfg.NeverEvict:
		total = max(total-space, 0)
	default:
		others, otherBytes = others+1, otherBytes+space
		if space > equalShare {
			s.crowdedAt = max(total-otherBytes, 1)
		}
	}
	share := max(s.cfg.SpoolBytes-scan.OtherBytes, s.cfg.SpoolBytes/int64(scan.Others+1))
	s.disk.setLimit(max(total-otherBytes, total/(others+1)), share, scan.Running+1)
}

func (s *scanner) next(adopt bool, now time.Time) (task, time.Time) {
	if t := s.stranded.nextDelete(); t != nil {
		return t, time.Time{}
	}
	// Other processes may be writing as fast, and the limit is for them all.
	wroteMuch := s.cfg.Shared && s.disk.writtenSinceScan > s.cfg.SpoolBytes/scansPerLimit
	crowded := s.crowdedAt > 0 && s.disk.used > s.crowdedAt && s.disk.writtenSinceScan > 0
	switch {
	case s.spool == nil:
		return nil, time.Time{}
	case s.lockLost:
		s.lockLost = false
		return s.findMissing(), time.Time{}
	case now.Before(s.due) && !wroteMuch && !crowded && !s.spool.LockLost():
		return nil, s.due
	}
	s.due, s.disk.writtenSinceScan = now.Add(scanEvery), 0
	return func() func(time.Time) {
		if adopt && s.cfg.Depositor != nil {
			s.cfg.Depositor.BeforeScan(false)
		}
		scan, err := s.spool.Scan(adopt)
		if err != nil {
			s.warn("directory", fmt.Errorf("the spool's directory cannot be used: %w", err))
		}
		return func(now time.Time) {
			if err == nil && adopt {
				s.add(scan, now)
				s.divide(scan, now)
			}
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
