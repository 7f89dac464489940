package spool

import (
	"path/filepath"
	"time"
)

// Stranded is a file whose process has ended, and that this one may not adopt.
type Stranded struct {
	Mark  string
	Terms Terms
	// Items are the unfinished ones, and Space is what they take of the disk. A note has
	// neither.
	Items int
	Space int64
	// Oldest and Newest are when its batches were taken, or when a note was written.
	Oldest, Newest time.Time

	file file
}

// describe reads a segment or a note of another part, and changes nothing.
func describe(dir string, f file) (*Stranded, error) {
	info, err := f.Info()
	if err != nil {
		return nil, err
	}
	s := &Stranded{Mark: f.mark, file: f}
	summary := Summary{Oldest: info.ModTime(), Newest: info.ModTime()}
	if f.kind == noteFile {
		var content []byte
		content, err = readAtMost(filepath.Join(dir, f.Name()), maxNote)
		s.Terms = termsOfNote(content)
	} else {
		err = s.readSegment(readOnly(dir, f), &summary)
	}
	summary = summary.withCredibleTimes(time.Now())
	s.Oldest, s.Newest = summary.Oldest, summary.Newest
	return s, err
}

// readSegment fills in s, and replaces summary if the segment has any batch.
func (s *Stranded) readSegment(segment *Segment, summary *Summary) error {
	if err := segment.loadProgress(); err != nil {
		return err
	}
	r, err := segment.open()
	if err != nil {
		return err
	}
	defer r.Close()
	x, err := r.index(true)
	if err != nil {
		return err
	}
	if segment.items = x.summary.Items; segment.items > 0 {
		*summary = x.summary
	}
	s.Items, s.Space = segment.waiting().Items(), Blocks(r.size)+Blocks(segment.progressEnd)
	s.Terms, err = r.terms()
	return err
}
