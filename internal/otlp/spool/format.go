package spool

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"
	"time"
)

// Format 2 is described in docs/reference/spool-format.md. Every later release must
// read it: testdata/spool-v2 in package otlp holds a sample.
const (
	recordMagic = "HFR2"
	sealMagic   = "HFS2"

	headerSize   = 48
	sealSize     = 48
	progressSize = 12
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	bigEndian  = binary.BigEndian

	errDamaged = errors.New("is damaged")
)

// A Batch describes the data of one export call.
type Batch struct {
	// ID orders batches, also those of different processes. It is the time in
	// Unix nanoseconds, raised where the clock stood still or went back.
	ID    uint64
	Born  time.Time // when the exporter took it
	Items int
	// Size is the length of the request before compression.
	Size int
}

// Labels are what a record says about its batch, such as why it was rejected.
type Labels map[string]string

// A salt starts the checksums of one segment. It comes from the segment's
// random name, so that a record quoted inside a batch, or left on the disk by a
// deleted file, is never taken for one of the segment's own.
type salt uint32

func saltOf(name string) salt { return salt(crc32.Checksum([]byte(name), castagnoli)) }

// sign appends the checksum of b.
func (s salt) sign(b []byte) []byte {
	return bigEndian.AppendUint32(b, crc32.Update(uint32(s), castagnoli, b))
}

// signed reports whether b ends with the checksum of the rest.
func (s salt) signed(b []byte) bool {
	n := len(b) - 4
	return crc32.Update(uint32(s), castagnoli, b[:n]) == bigEndian.Uint32(b[n:])
}

// A header begins a record. The labels and the compressed request follow it.
type header struct {
	Batch
	// first is the number of items in the segment before this record. It gives
	// the count of those in a damaged stretch.
	first                 int
	labelBytes, bodyBytes int // the body includes the labels
	bodySum               uint32
}

func (h header) items() Range { return Range{h.first, h.first + h.Items} }

func encodeRecord(s salt, b Batch, first int, labels Labels, compressed []byte) (header, []byte) {
	record := make([]byte, headerSize, headerSize+len(compressed))
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		for _, text := range []string{key, labels[key]} {
			record = append(binary.AppendUvarint(record, uint64(len(text))), text...)
		}
	}
	h := header{Batch: b, first: first, labelBytes: len(record) - headerSize}
	record = append(record, compressed...)
	h.bodyBytes, h.bodySum = len(record)-headerSize, crc32.Checksum(record[headerSize:], castagnoli)

	start := record[:copy(record, recordMagic)] // the header is written in place
	start = bigEndian.AppendUint64(start, b.ID)
	start = bigEndian.AppendUint64(start, uint64(b.Born.UnixNano()))
	for _, n := range []int{first, b.Items, b.Size, h.labelBytes, h.bodyBytes} {
		start = bigEndian.AppendUint32(start, uint32(n))
	}
	s.sign(bigEndian.AppendUint32(start, h.bodySum))
	return h, record
}

func decodeHeader(s salt, b []byte) (h header, ok bool) {
	if !bytes.HasPrefix(b, []byte(recordMagic)) || !s.signed(b) {
		return h, false
	}
	h.ID, h.Born = bigEndian.Uint64(b[4:]), timeAt(b[12:])
	h.first, h.Items, h.Size = countAt(b[20:]), countAt(b[24:]), countAt(b[28:])
	h.labelBytes, h.bodyBytes, h.bodySum = countAt(b[32:]), countAt(b[36:]), bigEndian.Uint32(b[40:])
	return h, h.ID <= math.MaxInt64 && min(h.first, h.Size, h.labelBytes) >= 0 &&
		0 < h.Items && h.Items <= math.MaxInt32-h.first && h.labelBytes <= h.bodyBytes
}

// decodeBody returns the labels and the compressed request.
func (h header) decodeBody(body []byte) (labels Labels, compressed []byte, err error) {
	if crc32.Checksum(body, castagnoli) != h.bodySum {
		return nil, nil, errDamaged
	}
	labels, err = decodeLabels(body[:h.labelBytes])
	return labels, body[h.labelBytes:], err
}

func decodeLabels(b []byte) (labels Labels, err error) {
	for len(b) > 0 {
		var pair [2]string
		for i := range pair {
			length, n := binary.Uvarint(b)
			if n <= 0 || length > uint64(len(b)-n) {
				return nil, errDamaged
			}
			pair[i], b = string(b[n:][:length]), b[n:][length:]
		}
		if labels == nil {
			labels = Labels{}
		}
		labels[pair[0]] = pair[1]
	}
	return labels, nil
}

// countAt returns a negative number for a count that is out of range.
func countAt(b []byte) int { return int(int32(bigEndian.Uint32(b))) }

func timeAt(b []byte) time.Time { return time.Unix(0, int64(bigEndian.Uint64(b))) }

// findHeaders calls found for each intact header in a segment. After a damaged one it
// searches for the next.
func findHeaders(s salt, segment io.Reader, found func(h header, offset int64)) error {
	r := bufio.NewReaderSize(segment, 64<<10)
	for offset, items := int64(0), 0; ; {
		start, err := r.Peek(headerSize)
		if err != nil {
			return ignore(err, io.EOF)
		}
		skip := 1
		if h, ok := decodeHeader(s, start); ok && h.first >= items && h.bodyBytes <= math.MaxInt32-headerSize {
			found(h, offset)
			skip, items = headerSize+h.bodyBytes, h.items().Hi
		}
		if _, err := r.Discard(skip); err != nil {
			return ignore(err, io.EOF)
		}
		offset += int64(skip)
	}
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

// A Summary describes some batches. A segment's seal holds that of all its
// records, so that a start need not read them.
type Summary struct {
	MinID, MaxID   uint64
	Oldest, Newest time.Time
	Batches, Items int
}

// Add includes b in the summary.
func (s *Summary) Add(b Batch) {
	if s.Batches == 0 {
		s.MinID, s.Oldest, s.Newest = b.ID, b.Born, b.Born
	}
	s.MinID, s.MaxID = min(s.MinID, b.ID), max(s.MaxID, b.ID)
	if b.Born.Before(s.Oldest) {
		s.Oldest = b.Born
	}
	if b.Born.After(s.Newest) {
		s.Newest = b.Born
	}
	s.Batches, s.Items = s.Batches+1, s.Items+b.Items
}

func encodeSeal(s salt, sum Summary) []byte {
	b := append(make([]byte, 0, sealSize), sealMagic...)
	for _, n := range []uint64{sum.MinID, sum.MaxID, uint64(sum.Oldest.UnixNano()), uint64(sum.Newest.UnixNano())} {
		b = bigEndian.AppendUint64(b, n)
	}
	return s.sign(bigEndian.AppendUint32(bigEndian.AppendUint32(b, uint32(sum.Batches)), uint32(sum.Items)))
}

func decodeSeal(s salt, b []byte) (sum Summary, ok bool) {
	if !bytes.HasPrefix(b, []byte(sealMagic)) || !s.signed(b) {
		return sum, false
	}
	sum = Summary{bigEndian.Uint64(b[4:]), bigEndian.Uint64(b[12:]), timeAt(b[20:]), timeAt(b[28:]), countAt(b[36:]), countAt(b[40:])}
	return sum, sum.MinID <= sum.MaxID && sum.MaxID <= math.MaxInt64 && 0 < sum.Batches && sum.Batches <= sum.Items
}

// progress is finished items, as a progress file holds them.
type progress struct {
	// inOrder ranges leave no unfinished item before them in their record, and
	// outOfOrder ranges do.
	inOrder, outOfOrder Ranges
}

// outOfOrderBit marks the entry of an outOfOrder range. Releases that finish a record
// only from its start would discard the unfinished items before such a range. They
// skip an entry that has this bit, and so send its items again instead.
const outOfOrderBit = 1 << 31

func encodeProgress(s salt, p progress) (b []byte) {
	encode := func(ranges Ranges, bit uint32) {
		for _, r := range ranges {
			b = append(b, s.sign(bigEndian.AppendUint32(bigEndian.AppendUint32(nil, uint32(r.Lo)|bit), uint32(r.Hi)))...)
		}
	}
	encode(p.inOrder, 0)
	encode(p.outOfOrder, outOfOrderBit)
	return b
}

// decodeProgress returns the items that a progress file says are finished, and the
// offset for its next entry. A damaged entry is skipped, which repeats its items.
func decodeProgress(s salt, file io.Reader) (done Ranges, end int64, err error) {
	r, entry := bufio.NewReader(file), make([]byte, progressSize)
	for ; ; end += progressSize {
		if _, err := io.ReadFull(r, entry); err != nil {
			return done, end, ignore(ignore(err, io.EOF), io.ErrUnexpectedEOF)
		}
		if s.signed(entry) {
			done.Add(Range{int(bigEndian.Uint32(entry) &^ outOfOrderBit), countAt(entry[4:])})
		}
	}
}
