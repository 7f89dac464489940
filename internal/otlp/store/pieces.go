package store

import (
	"bytes"
	"slices"
)

const (
	// pageSize is that of Go's allocator, which wastes nothing on its multiples.
	pageSize = 8 << 10
	// sliceSize is what a slice's header takes.
	sliceSize = 24
)

// pieces holds compressed bytes as whole pages and a rest. In one slice they
// would be rounded up, 33 KiB to 40, and the queue would hold that much less.
type pieces [][]byte

func split(data []byte) pieces {
	whole := len(data) / pageSize * pageSize
	if whole == 0 || whole == len(data) {
		return pieces{data}
	}
	return pieces{bytes.Clone(data[:whole]), bytes.Clone(data[whole:])}
}

// join returns the bytes, which must not be changed.
func (p pieces) join() []byte {
	if len(p) == 1 {
		return p[0]
	}
	return slices.Concat(p...)
}

// held returns the memory that p takes.
func (p pieces) held() (n int) {
	for _, piece := range p {
		n += cap(piece) + sliceSize
	}
	return n
}
