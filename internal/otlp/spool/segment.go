package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// ErrUnreadable means that trying to read again will not help.
var ErrUnreadable = errors.New("unreadable spool file")

// A Segment is a file of batches, and which of their items are finished. A file of
// format 1 is a segment of one batch. It is safe for concurrent use.
type Segment struct {
	dir  *directory
	base string
	// format1 is the batch of a file of format 1, and otherwise nil.
	format1 *Batch

	// No I/O is done under mu.
	mu    sync.Mutex
	items int
	done  Ranges // the finished items
	// unsaved is what the progress file does not have yet.
	unsaved progress
	// appending says that the file may hold more than items, so it must not be
	// removed. closed says that it is being removed, so it must not be appended to.
	appending, closed bool
	// abandoned says that the file is left as it is, for a person or a later release.
	abandoned bool
	// active says that the writer has not sealed it yet.
	active bool
	// newDamage says that damage was found since its bytes were last copied.
	newDamage bool
	// compacted says that records may have moved, and moved is where they were last found,
	// by their first items.
	compacted bool
	moved     map[int]*Record

	// progressEnd is the length of the progress file. Only the saver uses it.
	progressEnd int64
}

// newSegment returns the segment of a file that was found. previousID is that of the
// file of format 1 before it.
func newSegment(dir *directory, f file, previousID uint64) *Segment {
	s := &Segment{dir: dir, base: f.base}
	if f.kind == format1File {
		s.format1 = new(f.format1.batch(previousID))
	}
	return s
}

func (s *Segment) path() string { return s.dir.pathOf(s.base) }

// progressPath is the same in every part, so that adoption is a single rename.
func (s *Segment) progressPath() string { return filepath.Join(s.dir.path, s.base+progressSuffix) }

func (s *Segment) salt() salt { return saltOf(s.base) }

// loadProgress reads the progress file, if there is one. It is for a segment that
// is not in use yet.
func (s *Segment) loadProgress() error {
	file, err := os.Open(s.progressPath())
	if err != nil {
		return ignore(err, fs.ErrNotExist)
	}
	defer file.Close()
	s.done, s.progressEnd, err = decodeProgress(s.salt(), file)
	return err
}

// waiting returns the unfinished items. It is for a segment that is not in use yet.
func (s *Segment) waiting() Ranges { return Ranges{{0, s.items}}.Without(s.done) }

// Missing reports whether the file is not there.
func (s *Segment) Missing() bool {
	_, err := os.Stat(s.path())
	return isGone(err)
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

func ignoreGone(err error) error { return ignore(ignore(err, fs.ErrNotExist), syscall.ENOTDIR) }

// Records returns the records that have an intact header and their full length,
// finished or not. With an error it returns those that could be found.
func (s *Segment) Records() ([]*Record, error) {
	x, err := s.index(false)
	return x.records, s.explain(err)
}

// Damaged returns the error for items that no intact record holds.
func (s *Segment) Damaged() error { return s.explain(errDamaged) }

// explain wraps a read error in ErrUnreadable if it is permanent. A file that another
// user or release may be able to read is abandoned, so that it is kept.
func (s *Segment) explain(err error) error {
	damaged, newer, denied := errors.Is(err, errDamaged), errors.Is(err, errNewer), errors.Is(err, fs.ErrPermission)
	if newer || denied {
		s.abandon()
	}
	if damaged {
		s.setNewDamage(s.format1 == nil)
	}
	switch {
	case damaged, newer:
		return fmt.Errorf("%w: %s %w", ErrUnreadable, s.path(), err)
	case denied, isGone(err):
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return err
}

func (s *Segment) abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned = true
}

// setNewDamage returns the value before.
func (s *Segment) setNewDamage(found bool) (before bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, s.newDamage = s.newDamage, found
	return before
}

func (s *Segment) deactivate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active = false
}

// Sealed reports whether the segment will get no more records. It does no I/O.
func (s *Segment) Sealed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.active
}

// beginAppend keeps the file from being removed until endAppend. It returns false if the
// segment is being removed, or is abandoned.
func (s *Segment) beginAppend() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appending = !s.closed && !s.abandoned
	return s.appending
}

func (s *Segment) endAppend(items int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appending, s.items = false, s.items+items
}

// finish marks some of a record's items, and reports whether any was not yet finished.
func (s *Segment) finish(record, items Range) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.done.Add(items) {
		return false
	}
	if run, _ := s.done.Find(items.Lo); run.Lo <= record.Lo {
		s.unsaved.inOrder.Add(Range{record.Lo, min(run.Hi, record.Hi)})
	} else {
		s.unsaved.outOfOrder.Add(items)
	}
	return true
}

// takeProgress returns what there is to save, and whether the file can go
// instead. If so, nothing more is appended to it.
func (s *Segment) takeProgress() (unsaved progress, finished bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	unsaved, s.unsaved = s.unsaved, progress{}
	if s.abandoned {
		return progress{}, false
	}
	first, _ := s.done.Find(0)
	s.closed = !s.appending && first.Hi >= s.items
	return unsaved, s.closed
}

// returnProgress undoes takeProgress, for what could not be saved.
func (s *Segment) returnProgress(unsaved progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved.inOrder.AddAll(unsaved.inOrder, 0)
	s.unsaved.outOfOrder.AddAll(unsaved.outOfOrder, 0)
}
