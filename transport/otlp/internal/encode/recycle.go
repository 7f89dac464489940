package encode

import (
	"slices"
	"sync"
)

// maxPooledBytes keeps one huge batch from pinning its space.
const maxPooledBytes = 8 << 20

var requests sync.Pool // of *[]byte

// Recycle offers the Data of a payload for reuse. Nothing may refer to it.
func Recycle(data []byte) {
	if 0 < cap(data) && cap(data) <= maxPooledBytes {
		requests.Put(&data)
	}
}

// newRequest returns an empty buffer for size bytes. A used one must fit
// closely, because the queue that may keep it counts only its length.
func newRequest(size int) []byte {
	if used, ok := requests.Get().(*[]byte); ok && size <= cap(*used) && cap(*used) <= size+size/4 {
		return (*used)[:0]
	}
	return slices.Grow([]byte(nil), size)
}
