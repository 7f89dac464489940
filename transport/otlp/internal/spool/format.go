package spool

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"time"
)

// The format is described in docs/reliability.md. Every later release must
// read it: testdata/spool-v1 in package otlp holds a sample.
const (
	magic      = "HFSPOOL"
	version    = 1
	headerSize = len(magic) + 1 + 8 + 8 + 4

	nameFormat    = "%016d-%d-%d-%d.v1"
	tempSuffix    = ".tmp"
	damagedSuffix = ".damaged"

	blockSize = 4096
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// File describes one batch on disk. All of it is in the file's name, so that
// opening a spool reads no file, and a ruined batch can still be counted.
type File struct {
	Seq       uint64
	UnixMilli int64
	Items     int
	Bytes     int // of the request, without the header
}

// Born returns when the batch was taken.
func (f File) Born() time.Time { return time.UnixMilli(f.UnixMilli) }

// DiskBytes returns the space that a request of that size takes in a spool.
// Counting whole blocks also bounds the number of files.
func DiskBytes(size int) int64 {
	return (int64(size+headerSize) + blockSize - 1) / blockSize * blockSize
}

func (f File) name() string {
	return fmt.Sprintf(nameFormat, f.Seq, f.UnixMilli, f.Items, f.Bytes)
}

func parseName(name string) (f File, ok bool) {
	_, err := fmt.Sscanf(name, nameFormat, &f.Seq, &f.UnixMilli, &f.Items, &f.Bytes)
	plausible := f.Seq <= math.MaxInt64 && 0 < f.Items && f.Items <= f.Bytes && f.Bytes <= math.MaxInt32
	return f, err == nil && plausible && f.name() == name
}

func (f File) header(request []byte) []byte {
	h := append(make([]byte, 0, headerSize), magic...)
	h = append(h, version)
	h = binary.BigEndian.AppendUint64(h, uint64(f.Items))
	h = binary.BigEndian.AppendUint64(h, uint64(len(request)))
	return binary.BigEndian.AppendUint32(h, crc32.Checksum(request, castagnoli))
}

// isNewer reports whether content begins like a file of a later format.
func isNewer(content []byte) bool {
	return len(content) > len(magic) && bytes.HasPrefix(content, []byte(magic)) && content[len(magic)] > version
}

// request returns the request in content, if content is what f says it is.
func (f File) request(content []byte) ([]byte, bool) {
	if len(content) != headerSize+f.Bytes {
		return nil, false
	}
	request := content[headerSize:]
	return request, bytes.Equal(content[:headerSize], f.header(request))
}
