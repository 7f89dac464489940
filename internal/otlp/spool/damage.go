package spool

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
)

const (
	// maxDamaged bounds the space for the damaged parts of segments, which count toward no
	// other limit.
	maxDamaged = 64 << 20
	// maxRecovered bounds what is decompressed to count a damaged record's items.
	maxRecovered = 64 << 20

	zstdMagic = "\x28\xb5\x2f\xfd"
)

// strayItems returns how many items were in the end of a segment that has no seal and no
// intact header, or at least one if that cannot be told. first is the number that the
// first of them had, and count, which may be nil, counts those of a request.
func strayItems(tail []byte, first int, count func(request []byte) int) int {
	isRecord := bytes.HasPrefix(tail, []byte(recordMagic))
	if len(tail) <= sealSize && !isRecord {
		return 0 // it may be the seal
	}
	if items := itemsInFrames(tail, count); items > 0 {
		return items
	}
	if len(tail) >= 32 && (isRecord || countAt(tail[20:]) == first) {
		if items, size := countAt(tail[24:]), countAt(tail[28:]); 0 < items && items <= size {
			return items
		}
	}
	return 1
}

// itemsInFrames counts the items of the compressed requests in b. They are not sent, since
// their checksums were in the headers.
func itemsInFrames(b []byte, count func(request []byte) int) (items int) {
	d, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxRecovered))
	if err != nil || count == nil {
		return 0
	}
	defer d.Close()
	for room := int64(maxRecovered); ; b = b[1:] {
		start := bytes.Index(b, []byte(zstdMagic))
		if start < 0 || room <= 0 {
			return items
		}
		if b = b[start:]; d.Reset(bytes.NewReader(b)) == nil {
			request, _ := io.ReadAll(io.LimitReader(d, room)) // which fails at the end of the frame
			items, room = items+count(request), room-int64(len(request))-blockSize
		}
	}
}

// keepDamage copies the bytes that belong to no intact record to a file of their own, for
// a person to look at when the segment has gone.
func (s *Segment) keepDamage() error {
	r, err := s.open()
	if err != nil {
		return ignoreGone(err)
	}
	defer r.Close()
	x, err := r.index(false)
	if err != nil {
		return err
	}
	var intact Ranges
	for _, record := range x.records {
		if _, _, err := r.body(record); err == nil {
			intact.Add(Range{int(record.offset), int(record.offset) + headerSize + record.bodyBytes})
		}
	}
	if x.sealed {
		intact.Add(Range{int(r.size) - sealSize, int(r.size)})
	}
	parts := Ranges{{0, int(r.size)}}.Without(intact)
	if len(parts) == 0 {
		return nil
	}
	if damagedSpace(s.dir.path)+int64(parts.Items()) > maxDamaged {
		return errors.New("there is too much of it already; delete the files named *" + damagedSuffix)
	}
	var damaged bytes.Buffer
	for _, part := range parts {
		if _, err := damaged.ReadFrom(io.NewSectionReader(r, int64(part.Lo), int64(part.Hi-part.Lo))); err != nil {
			return err
		}
	}
	return s.dir.write(filepath.Join(s.dir.path, s.base+damagedSuffix), damaged.Bytes(), 0)
}

func damagedSpace(dir string) (space int64) {
	files, _ := list(dir) // if it cannot be listed, it cannot be written either
	for _, f := range files {
		if strings.HasSuffix(f.Name(), damagedSuffix) {
			space += f.space()
		}
	}
	return space
}
