package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/telemetry"
)

// Why stranded data is deleted.
var (
	errStrandedExpired = record.Typed("stranded", fmt.Errorf("%s grew too old", strandedData))
	errStrandedNoRoom  = record.Typed("stranded", setting.Limit("WithSpoolBytes", "the spool is full, and "+strandedData+" had more than its share"))
)

const strandedData = "data for another endpoint or other headers"

// stranded keeps what ended processes have left and this one may not send, and deletes
// it when it is too old or its room is needed.
type stranded struct {
	spool    *spool.Spool // nil if there is none
	listener Listener
	warn     func(kind string, err error)

	kept   []*spool.Stranded
	doomed map[*spool.Stranded]error
	// shown describes kept, and is nil if that has no items.
	shown *telemetry.Stranded
}

// set takes the files that a scan found, and returns the space of those that stay within
// room and their own age limit.
func (s *stranded) set(files []*spool.Stranded, room int64, now time.Time) (space int64) {
	slices.SortFunc(files, func(a, b *spool.Stranded) int { return b.Newest.Compare(a.Newest) })
	s.kept, s.doomed = nil, map[*spool.Stranded]error{}
	for _, f := range files {
		// Earlier releases stored no limit.
		if f.Terms.MaxAge > 0 && now.Sub(f.Newest) >= f.Terms.MaxAge {
			s.doomed[f] = errStrandedExpired
		} else if room -= f.Space; room < 0 && f.Space > 0 {
			s.doomed[f] = errStrandedNoRoom
		} else {
			s.kept, space = append(s.kept, f), space+f.Space
		}
	}
	if s.spool == nil {
		return space
	}
	before := s.shown
	if s.shown = spool.DescribeStranded(s.spool.Path(), s.kept); before == nil && s.shown != nil {
		s.warn("stranded", fmt.Errorf("%s holds %d items of %s, which this exporter may not send; `holdfast spool ls` lists them, and `holdfast spool send` sends them",
			s.spool.Path(), s.shown.Items(), strandedData))
	}
	return space
}

// nextDelete returns the task that deletes what set found no place for, or nil. What it
// cannot delete, the next scan finds again.
func (s *stranded) nextDelete() task {
	doomed := s.doomed
	if len(doomed) == 0 {
		return nil
	}
	s.doomed = nil
	return func() func(time.Time) {
		lost := map[error]int{}
		for f, cause := range doomed {
			if s.spool.Delete(f) && f.Items > 0 {
				lost[cause] += f.Items
			}
		}
		return func(time.Time) {
			for cause, items := range lost {
				s.listener.LostStranded(items, cause)
			}
		}
	}
}
