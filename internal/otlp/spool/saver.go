package spool

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// saveRetry is the wait after a save has failed.
const saveRetry = time.Second

// A saver writes the note and the progress files, and removes the segments whose
// items are all finished. It is safe for concurrent use.
type saver struct {
	*worker.Job
	dir  *directory
	note *noteWriter
	// closed is used only on the job's goroutine.
	closed bool

	mu      sync.Mutex
	changed map[*Segment]bool
}

// newSaver returns a saver that tells warn of each failure, and then tries again.
func newSaver(dir *directory, note *noteWriter, warn func(kind string, err error)) *saver {
	v := &saver{dir: dir, note: note, changed: map[*Segment]bool{}}
	v.Job = worker.NewJob(func() error {
		if err := v.save(); err != nil {
			warn("save", err)
			v.PostAfter(saveRetry)
		}
		return nil
	}, nil)
	return v
}

// add has s saved in the background. It does no I/O.
func (v *saver) add(s *Segment) {
	v.markChanged(s)
	v.Post()
}

func (v *saver) markChanged(s *Segment) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.changed[s] = true
}

// save brings the disk up to date. What fails is left for the next save.
func (v *saver) save() error {
	if v.closed {
		return nil
	}
	type change struct {
		segment  *Segment
		unsaved  progress
		finished bool
	}
	var changes []change
	v.mu.Lock()
	for s := range v.changed {
		unsaved, finished := s.takeProgress()
		changes = append(changes, change{s, unsaved, finished})
	}
	clear(v.changed)
	v.mu.Unlock()
	// The note may count the items in changes as lost, so it is read after them and
	// written before them. Its failure must not keep a full disk from being freed.
	noteErr := v.note.save()
	var failure error
	for _, c := range changes {
		if err := v.saveSegment(c.segment, c.unsaved, c.finished); err != nil {
			failure = fmt.Errorf("the spool cannot save its progress, so a restart would send some data again: %w", err)
			v.markChanged(c.segment)
		}
	}
	return errors.Join(noteErr, failure)
}

func (v *saver) saveSegment(s *Segment, unsaved progress, finished bool) (err error) {
	if s.setNewDamage(false) {
		if err := s.keepDamage(); err != nil {
			v.dir.warn("keep", fmt.Errorf("the damaged part of %s is not kept: %w", s.path(), err))
		}
	}
	if finished {
		if err = v.remove(s); err == nil {
			return nil
		}
	}
	entries := encodeProgress(s.salt(), unsaved)
	if len(entries) == 0 {
		return err
	}
	if err := v.dir.write(s.progressPath(), entries, s.progressEnd); err != nil {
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
func (v *saver) remove(s *Segment) error {
	if s.format1 != nil {
		if start, _ := readAtMost(s.path(), int64(len(magic1))+1); isNewer(start) {
			return nil
		}
	}
	// A file that is not there may have been adopted, and then needs its progress.
	if err := v.dir.remove(s.path()); err != nil {
		return ignoreGone(err)
	}
	if s.progressEnd > 0 {
		_ = v.dir.remove(s.progressPath()) // or the next start does
	}
	return nil
}

// saveLast saves for the last time. It is for the function that Close is given.
func (v *saver) saveLast() error {
	defer func() { v.closed = true }()
	return v.save()
}
