package encode

import (
	"slices"

	"github.com/holdfast/holdfast/internal/otlp/spare"
)

var requests spare.Pool[[]byte]

// Recycle offers the Data of a payload for reuse. Nothing may refer to it.
func Recycle(data []byte) {
	if cap(data) > 0 {
		requests.Put(data, cap(data))
	}
}

// Buffer returns an empty buffer for size bytes. A used one must fit
// closely, because the queue that may keep it counts only its length.
func Buffer(size int) []byte {
	if used, ok := requests.Get(); ok && size <= cap(used) && cap(used) <= size+size/4 {
		return used[:0]
	}
	return slices.Grow([]byte(nil), size)
}
