package spool

import (
	"errors"
	"fmt"
	"sync"
)

// A tracker saves which items are done with, and removes the segments that have
// no others. It is safe for concurrent use.
type tracker struct {
	dir *directory
	// saving is held for the length of a save.
	saving sync.Mutex
	closed bool // under saving

	mu      sync.Mutex
	changed map[*Segment]struct{}
}

// note has the next save look at s. It does no I/O.
func (t *tracker) note(s *Segment) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed == nil {
		t.changed = map[*Segment]struct{}{}
	}
	t.changed[s] = struct{}{}
}

// save brings the disk up to date. What fails is left for the next save.
// It calls first after it has chosen what to write, and before it writes any.
func (t *tracker) save(first func() error) error {
	t.saving.Lock()
	defer t.saving.Unlock()
	if t.closed {
		return nil
	}
	t.mu.Lock()
	changed := t.changed
	t.changed = nil
	t.mu.Unlock()
	type change struct {
		segment *Segment
		unsaved progress
		spent   bool
	}
	taken := make([]change, 0, len(changed))
	for s := range changed {
		unsaved, spent := s.takeProgress()
		taken = append(taken, change{s, unsaved, spent})
	}
	firstErr := first() // whose failure must not keep a full disk from being freed
	var failure error
	for _, p := range taken {
		if err := t.saveSegment(p.segment, p.unsaved, p.spent); err != nil {
			failure = fmt.Errorf("the spool cannot save its progress, so a restart would send some data again: %w", err)
			t.note(p.segment)
		}
	}
	return errors.Join(firstErr, failure)
}

func (t *tracker) saveSegment(s *Segment, unsaved progress, spent bool) (err error) {
	if spent {
		if err = t.remove(s); err == nil {
			return nil
		}
	}
	entries := encodeProgress(s.salt(), unsaved)
	if len(entries) == 0 {
		return err
	}
	if err := t.dir.write(s.progressPath(), entries, s.progressEnd); err != nil {
		if isGone(err) {
			s.progressEnd = 0
			if s.Missing() {
				return nil
			}
		}
		s.returnProgress(unsaved)
		return err
	}
	s.progressEnd += int64(len(entries))
	return err
}

// remove deletes the segment before its progress, since a crash in between must
// not bring its batches back.
func (t *tracker) remove(s *Segment) error {
	if s.only != nil {
		if start, _ := readAtMost(s.path(), int64(len(magic1))+1); isNewer(start) {
			return nil
		}
	}
	// A file that is not there may have been adopted, and then needs its progress.
	if err := t.dir.disk.Remove(s.path()); isGone(err) {
		return nil
	} else if err != nil {
		return err
	}
	t.dir.syncer.removed(s.path())
	if s.progressEnd > 0 {
		_ = t.dir.remove(s.progressPath()) // or the next start does
	}
	return nil
}

// close saves for the last time.
func (t *tracker) close(first func() error) error {
	err := t.save(first)
	t.saving.Lock()
	defer t.saving.Unlock()
	t.closed = true
	return err
}
