package spool

import (
	"cmp"
	"errors"
	"os"
)

// compact replaces a sealed segment by a copy without its finished records, and returns
// the space that it then takes. The name and the items' numbers stay, so the progress
// file holds for both, and a crash at any moment repeats and loses nothing.
//
// durable must make all progress so far survive a power failure. Otherwise the records
// that are left out could later count as damaged.
func (s *Segment) compact(durable func() error) (space int64, err error) {
	saved := &Segment{dir: s.dir, base: s.base}
	if err := saved.loadProgress(); err != nil {
		return 0, err
	}
	content, x, err := s.copyUnfinished(saved.done)
	space = int64(len(content)) + saved.progressEnd + int64(x.summary.Batches)*progressSize
	if err != nil || int64(len(content)) >= x.size {
		return space, err
	}
	if err := durable(); err != nil {
		return 0, err
	}
	s.mu.Lock()
	s.compacted = true
	s.mu.Unlock()
	return space, s.dir.replace(s.base, content)
}

// copyUnfinished returns a segment of the records that have items which are not done. The
// index has its summary, and the size of the present file.
func (s *Segment) copyUnfinished(done Ranges) (content []byte, x index, err error) {
	r, err := s.open()
	if err != nil {
		return nil, x, err
	}
	defer r.Close()
	x, err = r.index(false)
	terms, termsErr := r.terms()
	if err = errors.Join(err, termsErr); err != nil {
		return nil, x, err
	}
	var kept Summary
	waiting := Ranges{{0, x.summary.Items}}.Without(done)
	missing := waiting.Items()
	for _, record := range x.records {
		items := record.Among(waiting).Items()
		if items == 0 {
			continue
		}
		labels, compressed, err := r.body(record)
		if err != nil {
			return nil, x, err
		}
		if kept.Batches == 0 {
			labels = terms.addTo(labels)
		}
		_, encoded := encodeRecord(s.salt(), record.Batch, record.first, labels, compressed)
		content, missing = append(content, encoded...), missing-items
		kept.Add(record.Batch)
	}
	switch {
	case missing > 0: // the damaged bytes must stay until their loss is counted
		return nil, x, errDamaged
	case kept.Batches == 0:
		return nil, x, os.ErrNotExist // it is about to be removed
	}
	kept.Items, x.summary = x.summary.Items, kept
	return append(content, encodeSeal(s.salt(), kept)...), x, nil
}

// movedRequest is request for a record that may have been found before its segment was
// compacted. Reading at the old place then fails the checksum.
func (r *reader) movedRequest(record *Record, codec *Codec) ([]byte, Labels, error) {
	s := r.segment
	s.mu.Lock()
	compacted, lastFound := s.compacted, s.moved[record.first]
	s.mu.Unlock()
	request, labels, err := r.request(cmp.Or(lastFound, record), codec)
	if !compacted || !errors.Is(err, errDamaged) {
		return request, labels, err
	}
	x, err := r.index(false)
	if err != nil {
		return nil, nil, err
	}
	moved := map[int]*Record{}
	for _, found := range x.records {
		moved[found.first] = found
	}
	s.mu.Lock()
	s.moved = moved
	s.mu.Unlock()
	return r.request(cmp.Or(moved[record.first], record), codec)
}
