package spool

import "errors"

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
		request, labels, err = file.movedRequest(r, codec)
		_ = file.Close() // it was only read
	}
	if s.format1 != nil && errors.Is(err, errDamaged) {
		s.abandon()
		return nil, nil, errors.Join(s.explain(err), s.dir.quarantine(s.base))
	}
	return request, labels, s.explain(err)
}
