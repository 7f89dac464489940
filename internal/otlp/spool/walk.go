package spool

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// An Entry is a batch, or a run of its items, that is not done with.
type Entry struct {
	Batch
	// Left is the items, as the batch numbers them.
	Left Range
	// Owner is in hexadecimal, and is empty for format 1, which does not say.
	Owner string

	record *Record
	file   *os.File
	size   int64
}

// Read returns the whole batch's request. It may be called only until the walk
// moves on.
func (e *Entry) Read(codec *Codec) ([]byte, error) {
	if e.record.Segment.only != nil {
		request, err := read1From(e.file, e.size, e.Batch)
		return request, e.explain(err)
	}
	_, packed, err := e.record.bodyIn(e.file, e.size)
	if err != nil {
		return nil, e.explain(err)
	}
	request, err := codec.Unpack(packed, e.Size)
	return request, e.explain(err)
}

// Labels is Read for the batch's labels.
func (e *Entry) Labels() (Labels, error) {
	if e.record.labelBytes == 0 {
		return nil, nil
	}
	labels, _, err := e.record.bodyIn(e.file, e.size)
	return labels, e.explain(err)
}

func (e *Entry) explain(err error) error {
	if errors.Is(err, errDamaged) || errors.Is(err, errNewer) {
		return fmt.Errorf("%s: a batch of %d items %w", e.file.Name(), e.Items, err)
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
	return walk(path, func(f file) *Segment { return unowned(path, f) })
}

// unowned returns a segment that is only for reading.
func unowned(path string, f file) *Segment {
	return &Segment{dir: &directory{path: path, part: f.part}, base: f.base}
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
	opened, size, err := openSized(s.path())
	if err != nil {
		return isGone(err), isGone(err) || yield(nil, err)
	}
	defer opened.Close()
	records, damage := s.examine(f, opened, size)
	done := slices.Clone(s.done) // which grows as a claim's entries are finished
	for _, r := range records {
		for _, left := range (Ranges{r.Range()}).Without(done) {
			e := &Entry{Batch: r.Batch, Left: Range{left.Lo - r.first, left.Hi - r.first}, Owner: f.owner, record: r, file: opened, size: size}
			if !yield(e, nil) {
				return false, false
			}
		}
	}
	return false, damage == nil || yield(nil, damage)
}

// examine returns the whole records in the first size bytes of the segment, and an
// error for the rest. It keeps the segment from being removed unless it is sure
// that there is nothing else in it.
func (s *Segment) examine(f file, opened *os.File, size int64) (records []*Record, damage error) {
	if f.kind == format1File {
		s.only, s.items = new(f.format1.batch(0)), f.format1.items
		return []*Record{{Segment: s, header: header{Batch: *s.only}}}, nil
	}
	sum, sealed, err := s.sealIn(opened, size)
	var intact Ranges
	var end int64
	s.items = sum.Items
	if err == nil {
		_, err = scan(s.salt(), opened, func(h header, offset int64) {
			if recordEnd := offset + headerSize + int64(h.bodyBytes); recordEnd <= size {
				records, end = append(records, &Record{Segment: s, header: h, offset: offset}), recordEnd
				s.items = max(s.items, h.items().Hi)
				intact.Add(h.items())
			}
		})
	}
	torn := !sealed && end < size
	// A writer of rejected batches holds no lock on them, so only its seal says that
	// it has finished.
	s.appending = err != nil || torn || !sealed && filepath.Base(s.dir.path) == rejectedDir
	switch lost := (Ranges{{0, s.items}}).Without(intact).Without(s.done).Items(); {
	case err != nil:
		return records, err
	case lost > 0:
		return records, fmt.Errorf("%s: %d items are damaged", opened.Name(), lost)
	case torn && !beingWritten(opened):
		return records, fmt.Errorf("%s: the last %d bytes are damaged", opened.Name(), size-end)
	}
	return records, nil
}

// beingWritten reports whether half a record is likely to get its other half.
// Trying its writer's lock would tell, but could fail the start of an exporter.
func beingWritten(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && time.Since(info.ModTime()).Abs() < 2*time.Second
}
