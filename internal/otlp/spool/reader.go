package spool

import (
	"cmp"
	"errors"
	"io"
	"os"
)

// A reader is a segment's open file. A start, an exporter that loads batches and Walk
// all learn from it what the file holds, and so agree on what is damaged.
type reader struct {
	*os.File
	segment *Segment
	// size is the file's when it was opened. What is appended later is ignored.
	size int64
}

func (s *Segment) open() (*reader, error) {
	file, err := s.dir.disk.Open(s.path())
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &reader{file, s, info.Size()}, nil
}

// An index says what a segment holds.
type index struct {
	// summary covers every batch that the seal or a header tells of. Its items that
	// are in none of the records are damaged.
	summary Summary
	// records have an intact header and a body of the full length. The body's
	// checksum is checked when it is read.
	records []*Record
	sealed  bool
	// torn says that a file with no seal does not end where a record does, and
	// strayBytes how much of its end no header accounts for.
	torn       bool
	strayBytes int64
	size       int64
}

// index reads the segment's index. If sealOnly is true and there is a seal, it reads
// no more, and leaves out the records.
func (s *Segment) index(sealOnly bool) (index, error) {
	if s.format1 != nil {
		return s.index1(), nil // without opening the file, of which there may be very many
	}
	r, err := s.open()
	if err != nil {
		return index{}, err
	}
	defer r.Close()
	return r.index(sealOnly)
}

// index is Segment.index. With an error it returns what could be read.
func (r *reader) index(sealOnly bool) (x index, err error) {
	if r.segment.format1 != nil {
		return r.segment.index1(), nil
	}
	x.size = r.size
	recordsEnd, salt := r.size, r.segment.salt()
	if r.size >= sealSize {
		seal := make([]byte, sealSize)
		_, err = r.ReadAt(seal, r.size-sealSize)
		if sum, ok := decodeSeal(salt, seal); ok {
			x.summary, x.sealed, recordsEnd = sum, true, r.size-sealSize
		}
	}
	if x.sealed && sealOnly {
		return x, nil
	}
	var end int64
	searchErr := findHeaders(salt, r, func(h header, offset int64) {
		if offset+headerSize > recordsEnd {
			return
		}
		if !x.sealed {
			x.summary.Add(h.Batch)
		}
		x.summary.Items = max(x.summary.Items, h.items().Hi) // with those of damaged records before it
		if end = offset + headerSize + int64(h.bodyBytes); end <= recordsEnd {
			x.records = append(x.records, &Record{Segment: r.segment, header: h, offset: offset})
		}
	})
	if !x.sealed {
		x.torn, x.strayBytes = end != r.size, max(r.size-end, 0)
	}
	return x, cmp.Or(err, searchErr)
}

// request returns a record's request and labels.
func (r *reader) request(record *Record, codec *Codec) ([]byte, Labels, error) {
	if r.segment.format1 != nil {
		request, err := r.request1(record.Batch)
		return request, nil, err
	}
	labels, compressed, err := r.body(record)
	if err != nil {
		return nil, nil, err
	}
	request, err := codec.Decompress(compressed, record.Size)
	return request, labels, err
}

// body returns a record's labels and its compressed request.
func (r *reader) body(record *Record) (Labels, []byte, error) {
	// At least one byte is read, to tell a file that was cut short from one that the
	// disk cannot read.
	body := make([]byte, max(min(int64(record.bodyBytes), r.size-record.offset-headerSize), 1))
	n, err := r.ReadAt(body, record.offset+headerSize)
	if ignore(err, io.EOF) != nil {
		return nil, nil, err
	}
	if n != record.bodyBytes {
		return nil, nil, errDamaged
	}
	return record.decodeBody(body)
}
