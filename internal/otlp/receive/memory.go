package receive

import (
	"context"

	"golang.org/x/sync/semaphore"
)

const (
	// copies is how often a request can be in memory at once: decompressed, as
	// protobuf, repaired, and the one that a growing buffer leaves behind.
	copies = 4
	// overhead is a decompressor's own memory, and the request's goroutine.
	overhead = 128 << 10
)

// A memoryBudget shares memory among the requests that have been uploaded. Each pool
// serves in order of arrival, and large requests have their own, so that they delay
// no ordinary one.
type memoryBudget struct {
	small, large *semaphore.Weighted
	largeFrom    int
}

func newMemoryBudget(maxBytes int) *memoryBudget {
	return &memoryBudget{
		small: semaphore.NewWeighted(int64(maxBytes)), large: semaphore.NewWeighted(int64(copies*maxBytes + overhead)),
		largeFrom: maxBytes / 16,
	}
}

// reserve waits for the memory of a request whose copies have up to room bytes each.
func (m *memoryBudget) reserve(ctx context.Context, room int) (reservation, error) {
	r := reservation{m.small, copies*room + overhead}
	if room >= m.largeFrom {
		r.pool = m.large
	}
	if r.pool.Acquire(ctx, int64(r.bytes)) != nil {
		return reservation{}, errBusy
	}
	return r, nil
}

// A reservation is memory that a request holds. The zero value holds none.
type reservation struct {
	pool  *semaphore.Weighted
	bytes int
}

func (r *reservation) shrink(to int) {
	if to < r.bytes {
		r.pool.Release(int64(r.bytes - to))
		r.bytes = to
	}
}

func (r *reservation) release() { r.shrink(0) }
