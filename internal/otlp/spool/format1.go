package spool

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"
)

// Format 1 has one batch to a file. It is no longer written, but every release
// must read it: testdata/spool-v1 in package otlp holds a sample.
const (
	magic1      = "HFSPOOL"
	headerSize1 = len(magic1) + 1 + 8 + 8 + 4
	nameFormat1 = "%016d-%d-%d-%d.v1"
)

// file1 is what the name of a file of format 1 says.
type file1 struct {
	seq       uint64
	unixMilli int64
	items     int
	size      int // of the request, without the header
}

func parseName1(name string) (f file1, ok bool) {
	_, err := fmt.Sscanf(name, nameFormat1, &f.seq, &f.unixMilli, &f.items, &f.size)
	plausible := f.seq <= math.MaxInt64 && 0 < f.items && f.items <= f.size && f.size <= math.MaxInt32
	return f, err == nil && plausible && fmt.Sprintf(nameFormat1, f.seq, f.unixMilli, f.items, f.size) == name
}

// batch describes the file's batch. Its ID follows the clock, as in format 2,
// but stays above that of the file before.
func (f file1) batch(previousID uint64) Batch {
	const latest = math.MaxInt64 / 2 / int64(time.Millisecond)
	id := uint64(min(max(f.unixMilli, 0), latest) * int64(time.Millisecond))
	return Batch{ID: max(id, previousID+1), Born: time.UnixMilli(f.unixMilli), Items: f.items, Size: f.size}
}

// errNewer means that a file is named as format 1 and begins as a later one.
var errNewer = errors.New("has a newer format")

// index1 returns the index of a file of format 1, which its name gives.
func (s *Segment) index1() index {
	x := index{records: []*Record{{Segment: s, header: header{Batch: *s.format1}}}, sealed: true}
	x.summary.Add(*s.format1)
	return x
}

// request1 returns the request in a file of format 1, if that holds what b says.
func (r *reader) request1(b Batch) ([]byte, error) {
	content := make([]byte, min(r.size, int64(headerSize1)+int64(b.Size)+1))
	_, err := r.ReadAt(content, 0)
	switch {
	case err != nil:
		return nil, err
	case isNewer(content):
		return nil, errNewer
	case len(content)-headerSize1 != b.Size:
		return nil, errDamaged
	}
	request := content[headerSize1:]
	want := append([]byte(magic1), 1)
	want = bigEndian.AppendUint64(want, uint64(b.Items))
	want = bigEndian.AppendUint64(want, uint64(b.Size))
	want = bigEndian.AppendUint32(want, crc32.Checksum(request, castagnoli))
	if !bytes.HasPrefix(content, want) {
		return nil, errDamaged
	}
	return request, nil
}

func isNewer(content []byte) bool {
	return len(content) > len(magic1) && bytes.HasPrefix(content, []byte(magic1)) && content[len(magic1)] > 1
}
