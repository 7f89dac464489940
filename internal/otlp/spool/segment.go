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

// beginAppend returns false if the segment is being removed, or is abandoned.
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

// A Record is a batch's place in a segment.
type Record struct {
	Segment *Segment
	header
	offset int64
	// SegmentSpace is what the segment took of the disk once Append had written
	// the record. It is zero for one that Records found.
	SegmentSpace int64
}

// Range returns the batch's items, as the segment numbers them.
func (r *Record) Range() Range { return r.items() }

// Among returns those of a segment's items that are the batch's, as the batch numbers them.
func (r *Record) Among(items Ranges) (own Ranges) {
	for rest := items.from(r.first); len(rest) > 0 && rest[0].Lo < r.Range().Hi; rest = rest[1:] {
		own.Add(Range{max(rest[0].Lo-r.first, 0), min(rest[0].Hi-r.first, r.Items)})
	}
	return own
}

// finish marks items, as the batch numbers them, and reports whether any was not yet finished.
func (r *Record) finish(items Range) bool {
	return r.Segment.finish(r.Range(), Range{r.first + items.Lo, r.first + items.Hi})
}

// Space returns what the record takes of the disk, its progress included.
func (r *Record) Space() int64 {
	if r.Segment.format1 != nil {
		return Blocks(int64(headerSize1) + int64(r.Size))
	}
	return Space(r.bodyBytes)
}

// Space returns what a compressed request of that length takes in a segment.
func Space(compressed int) int64 { return headerSize + int64(compressed) + progressSize }

// Read returns the batch's request and labels.
func (r *Record) Read(codec *Codec) (request []byte, labels Labels, err error) {
	s := r.Segment
	file, err := s.open()
	if err == nil {
		request, labels, err = file.request(r, codec)
		_ = file.Close() // it was only read
	}
	if s.format1 != nil && errors.Is(err, errDamaged) {
		s.abandon()
		return nil, nil, errors.Join(s.explain(err), s.dir.quarantine(s.base))
	}
	return request, labels, s.explain(err)
}
