package spool

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// An Entry is a batch, or a range of its items, that is not finished.
type Entry struct {
	Batch
	// Left is the items, as the batch numbers them.
	Left Range
	// Mark is in hexadecimal, and is empty for format 1, which does not say.
	Mark string

	record *Record
	reader *reader
	// request takes the place of those two for a batch that is in no segment yet.
	request []byte
}

// Read returns the whole batch's request. It may be called only until the walk
// moves on.
func (e *Entry) Read(codec *Codec) ([]byte, error) {
	if e.record == nil {
		return e.request, nil
	}
	request, _, err := e.reader.request(e.record, codec)
	return request, e.explain(err)
}

// Labels is Read for the batch's labels.
func (e *Entry) Labels() (Labels, error) {
	if e.record == nil || e.record.labelBytes == 0 {
		return nil, nil
	}
	labels, _, err := e.reader.body(e.record)
	return labels, e.explain(err)
}

func (e *Entry) explain(err error) error {
	if errors.Is(err, errDamaged) || errors.Is(err, errNewer) {
		return fmt.Errorf("%s: a batch of %d items %w", e.reader.Name(), e.Items, err)
	}
	return err
}

// RejectedPath returns the directory of the batches that the spool at path has
// set aside.
func RejectedPath(path string) string { return filepath.Join(path, rejectedDir) }

// Walk yields what a directory of batches holds, file by file from the oldest. An
// error stands for data that cannot be read, and the walk goes on after it.
//
// It takes no lock and changes nothing, so the directory may be in use. What is
// added or finished meanwhile may be yielded or not.
func Walk(path string) iter.Seq2[*Entry, error] {
	return walk(path, func(f file) *Segment { return readOnly(path, f) })
}

// readOnly returns a segment that is only for reading.
func readOnly(path string, f file) *Segment {
	return newSegment(&directory{path: path, part: f.part, disk: OS{}}, f, 0)
}

// foreignData matches the files that hold batches which this release cannot read.
var foreignData = regexp.MustCompile(`\.(damaged|v\d+(\.[0-9a-f]{16})?)$`)

// walk leaves out the files for which segmentOf returns nil.
func walk(path string, segmentOf func(file) *Segment) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		// Adoption renames a file, which a listing may then miss, or give under a name
		// that has gone. So there is a second listing, and more while names go.
		const mostListings = 10
		seen := map[string]bool{}
		for listings, again := 0, true; again && listings < mostListings; listings++ {
			files, err := list(path)
			if err != nil && !isGone(err) {
				yield(nil, err)
				return
			}
			again = listings == 0
			for _, f := range files {
				if !f.holdsBatches() {
					if listings == 0 && foreignData.MatchString(f.Name()) &&
						!yield(nil, fmt.Errorf("%s is damaged, or has a newer format", filepath.Join(path, f.Name()))) {
						return
					}
					continue
				}
				if seen[f.base] {
					continue
				}
				s := segmentOf(f)
				if s == nil {
					continue
				}
				gone, more := walkFile(s, f, yield)
				if !more {
					return
				}
				seen[f.base], again = !gone, again || gone
			}
		}
	}
}

// walkFile keeps the file open, so that its owner may rename or remove it meanwhile.
func walkFile(s *Segment, f file, yield func(*Entry, error) bool) (gone, more bool) {
	// The progress is read first, since it is removed last.
	if err := s.loadProgress(); err != nil {
		return false, yield(nil, err)
	}
	r, err := s.open()
	if err != nil {
		return isGone(err), isGone(err) || yield(nil, err)
	}
	defer r.Close()
	// It may have been compacted since, and then lacks the records that were finished.
	if err := s.loadProgress(); err != nil {
		return false, yield(nil, err)
	}
	x, err := r.index(false)
	s.items = x.summary.Items
	// A Claim must not remove a file that may hold more than was counted. A writer of
	// rejected batches holds no lock on them, so only its seal says that it has ended.
	s.appending = err != nil || x.torn || !x.sealed && filepath.Base(s.dir.path) == rejectedDir

	items, strayBytes := s.items, x.strayBytes
	if x.torn && beingWritten(r.File) { // what follows the last whole record is no damage yet
		items, strayBytes = 0, 0
		if n := len(x.records); n > 0 {
			items = x.records[n-1].Range().Hi
		}
	}
	waiting := Ranges{{0, items}}.Without(s.done)
	damaged := waiting.Items()
	for _, record := range x.records {
		for _, left := range record.Among(waiting) {
			damaged -= left.Hi - left.Lo
			if !yield(&Entry{Batch: record.Batch, Left: left, Mark: f.mark, record: record, reader: r}, nil) {
				return false, false
			}
		}
	}
	switch {
	case err != nil:
	case damaged > 0:
		err = fmt.Errorf("%s: %d items are damaged", r.Name(), damaged)
	case strayBytes > 0:
		err = fmt.Errorf("%s: the last %d bytes are damaged", r.Name(), strayBytes)
	}
	return false, err == nil || yield(nil, err)
}

// beingWritten reports whether half a record is likely to get its other half.
// Trying its writer's lock would tell, but could fail the start of an exporter.
func beingWritten(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && time.Since(info.ModTime()).Abs() < 2*time.Second
}
