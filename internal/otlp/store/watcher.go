package store

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// surveyEvery bounds how long a deleted directory, or the data of a process that
// has ended, goes unnoticed.
const surveyEvery = 5 * time.Second

// A watcher has the spool's directory surveyed, and acts on what is found.
type watcher struct {
	store *Store
	due   time.Time
	// written is what has gone to the spool since the last survey.
	written int64
}

func (w *watcher) next(adopt bool, now time.Time) (*Task, time.Time) {
	s := w.store
	// Others may be writing as fast, and the limit is for them all.
	busy := s.cfg.Shared && w.written > s.cfg.SpoolBytes/16
	if now.Before(w.due) && !busy && !s.spool.LockLost() {
		return nil, w.due
	}
	w.due, w.written = now.Add(surveyEvery), 0
	var survey spool.Scan
	var err error
	return &Task{
		run: func() {
			if survey, err = s.spool.Scan(adopt); err != nil {
				s.warn(fmt.Errorf("the spool's directory cannot be used: %w", err))
			}
		},
		finish: func(time.Time) {
			// A survey that adopts nothing tries no locks, and takes every part for
			// a running process. Trimming to its share would delete data needlessly.
			if err == nil && adopt {
				s.disk.share(survey)
			}
			if err == nil {
				s.take(survey)
			}
			if survey.LockLost {
				s.urgent = w.findMissing()
			}
		},
	}, time.Time{}
}

func (w *watcher) findMissing() *Task {
	files, missing := slices.Collect(maps.Keys(w.store.disk.segments)), map[*spool.Segment]bool{}
	return &Task{
		run: func() {
			for _, file := range files {
				missing[file] = file.Missing()
			}
		},
		finish: func(time.Time) { w.store.evictor.evictMissing(missing) },
	}
}
