package encode

import (
	"slices"

	"github.com/holdfast/holdfast/transport/otlp/internal/spare"
)

// These keep a huge batch from pinning its space. A buffer is kept for good up to
// the first size, and until the garbage collector takes it up to the second.
const maxKeptBytes, maxPooledBytes = 512 << 10, 8 << 20

var requests = spare.Pool[[]byte]{Keep: 2}

// Recycle offers the Data of a payload for reuse. Nothing may refer to it.
func Recycle(data []byte) {
	if 0 < cap(data) && cap(data) <= maxPooledBytes {
		requests.Put(data, cap(data) > maxKeptBytes)
	}
}

// newRequest returns an empty buffer for size bytes. A used one must fit
// closely, because the queue that may keep it counts only its length.
func newRequest(size int) []byte {
	if used, ok := requests.Get(); ok && size <= cap(used) && cap(used) <= size+size/4 {
		return used[:0]
	}
	return slices.Grow([]byte(nil), size)
}
