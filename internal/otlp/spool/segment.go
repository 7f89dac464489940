package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// ErrUnreadable means that trying to read again will not help.
var ErrUnreadable = errors.New("unreadable spool file")

// A Segment is a file of batches, and the knowledge of which of their items are
// done with. A file of format 1 is a segment of one batch. It is safe for
// concurrent use.
type Segment struct {
	dir  *directory
	base string
	// only is the batch of a file of format 1, and otherwise nil.
	only *Batch

	// No I/O is done under mu.
	mu    sync.Mutex
	items int
	done  Ranges
	// unsaved is what the progress file lacks of done.
	unsaved progress
	// appending keeps the file from being removed, and closed from being
	// appended to.
	appending, closed bool
	// abandoned says that the file is left for a person or a later release.
	abandoned bool

	// progressEnd is the length of the progress file. Only the tracker uses it.
	progressEnd int64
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

// sealIn returns the summary that ends the segment's file, if it has one.
func (s *Segment) sealIn(file *os.File, size int64) (_ Summary, sealed bool, err error) {
	if seal := make([]byte, sealSize); size >= sealSize {
		_, err = file.ReadAt(seal, size-sealSize)
		if sum, ok := decodeSeal(s.salt(), seal); ok && err == nil {
			return sum, true, nil
		}
	}
	return Summary{}, false, err
}

// Missing reports whether the file is not there.
func (s *Segment) Missing() bool {
	_, err := os.Stat(s.path())
	return isGone(err)
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

// Records returns the segment's records whose headers are intact, whether they
// are done with or not. With an error it returns those found before it.
func (s *Segment) Records() (records []*Record, err error) {
	if s.only != nil {
		return []*Record{{Segment: s, header: header{Batch: *s.only}}}, nil
	}
	file, err := os.Open(s.path())
	if err != nil {
		return nil, s.explain(err)
	}
	defer file.Close()
	_, err = scan(s.salt(), file, func(h header, offset int64) {
		records = append(records, &Record{Segment: s, header: h, offset: offset})
	})
	return records, err
}

// Damaged returns the error for items that no intact record holds.
func (s *Segment) Damaged() error { return s.explain(errDamaged) }

// explain marks an error of reading as ErrUnreadable if it will last. A file
// that somebody else may be able to read is abandoned, so that it is kept.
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

// beginAppend returns false if the segment is done with, and is being removed.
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

// finish marks some of a record's items as finished, and reports whether any was not yet.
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
func (s *Segment) takeProgress() (unsaved progress, spent bool) {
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
	whole := Ranges{r.Range()}
	own.AddAll(whole.Without(whole.Without(items)), -r.first)
	return own
}

// finish marks items, as the batch numbers them, and reports whether any was not yet finished.
func (r *Record) finish(items Range) bool {
	return r.Segment.finish(r.Range(), Range{r.first + items.Lo, r.first + items.Hi})
}

// Space returns what the record takes of the disk, its progress included.
func (r *Record) Space() int64 {
	if r.Segment.only != nil {
		return Blocks(int64(headerSize1) + int64(r.Size))
	}
	return Space(r.bodyBytes)
}

// Space returns what a compressed request of that length takes in a segment.
func Space(packed int) int64 { return headerSize + int64(packed) + progressSize }

// Read returns the batch's request and labels.
func (r *Record) Read(codec *Codec) (request []byte, labels Labels, err error) {
	s := r.Segment
	if s.only == nil {
		request, labels, err = r.read(codec)
	} else if request, err = read1(s.path(), r.Batch); errors.Is(err, errDamaged) {
		s.abandon()
		return nil, nil, errors.Join(s.explain(err), s.dir.quarantine(s.base))
	}
	return request, labels, s.explain(err)
}

func (r *Record) read(codec *Codec) ([]byte, Labels, error) {
	file, size, err := openSized(r.Segment.path())
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	labels, packed, err := r.bodyIn(file, size)
	if err != nil {
		return nil, nil, err
	}
	request, err := codec.Unpack(packed, r.Size)
	return request, labels, err
}

// bodyIn returns the labels and the compressed request from the segment's file.
func (r *Record) bodyIn(file *os.File, size int64) (Labels, []byte, error) {
	// A short body fails its checksum. Reading even an empty one tells a file
	// that was cut from one that the disk cannot read.
	body := make([]byte, max(min(int64(r.bodyBytes), size-r.offset-headerSize), 1))
	n, err := file.ReadAt(body, r.offset+headerSize)
	if ignore(err, io.EOF) != nil {
		return nil, nil, err
	}
	if n != r.bodyBytes {
		return nil, nil, errDamaged
	}
	return r.decodeBody(body)
}
