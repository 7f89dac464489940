package receive

import (
	"context"

	"golang.org/x/sync/semaphore"
)

const (
	// forms is how many copies of a request can exist at once: unpacked, as
	// protobuf, repaired, and the one that a growing buffer leaves behind.
	forms = 4
	// overhead is a decompressor's own memory, and the request's goroutine.
	overhead = 128 << 10
)

// A workspace shares memory among the requests that have been uploaded. Each lane
// serves in order of arrival, and large requests have their own, so that a line of
// them delays no ordinary one.
type workspace struct {
	small, large *semaphore.Weighted
	largeFrom    int
}

func newWorkspace(maxBytes int) *workspace {
	return &workspace{
		small: semaphore.NewWeighted(int64(maxBytes)), large: semaphore.NewWeighted(int64(forms*maxBytes + overhead)),
		largeFrom: maxBytes / 16,
	}
}

// reserve waits for the memory of a request whose forms have up to room bytes each.
func (w *workspace) reserve(ctx context.Context, room int) (reservation, error) {
	r := reservation{w.small, forms*room + overhead}
	if room >= w.largeFrom {
		r.lane = w.large
	}
	if r.lane.Acquire(ctx, int64(r.bytes)) != nil {
		return reservation{}, errBusy
	}
	return r, nil
}

// A reservation is memory that a request holds. The zero value holds none.
type reservation struct {
	lane  *semaphore.Weighted
	bytes int
}

func (r *reservation) shrink(to int) {
	if to < r.bytes {
		r.lane.Release(int64(r.bytes - to))
		r.bytes = to
	}
}

func (r *reservation) release() { r.shrink(0) }
