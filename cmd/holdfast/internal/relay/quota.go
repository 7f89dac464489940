package relay

import (
	"context"
	"sync"

	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
)

// shareOf returns what one queue may take of the space that the others leave. So a queue
// that is stuck leaves room for the next, and they get equal parts if several grow at once.
func shareOf(space int64) int64 { return max(space, 0) / 4 * 3 }

// A quota keeps the whole spool within one limit. It is safe for concurrent use.
type quota struct {
	limit int64

	mu sync.Mutex
	// used is the sum of the queues' space and of rest.
	used int64
	// rest is what each tenant's directory holds beside its open queues. For a closed
	// tenant that is everything.
	rest map[tenantID]int64
}

func newQuota(limit int64) *quota { return &quota{limit: limit, rest: map[tenantID]int64{}} }

// measured sets what a tenant's directory holds, with the tenant's queues if it is open.
func (q *quota) measured(id tenantID, space int64, queues []*queue) {
	for _, open := range queues {
		space -= open.update(0)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	space = max(space, 0)
	q.used += space - q.rest[id]
	if q.rest[id] = space; space == 0 {
		delete(q.rest, id)
	}
}

// forgetAllBut stops counting the directories that have gone.
func (q *quota) forgetAllBut(exists func(tenantID) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for id, space := range q.rest {
		if !exists(id) {
			q.used -= space
			delete(q.rest, id)
		}
	}
}

// change adds to what is used, and returns what is then free.
func (q *quota) change(by int64) int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used += by
	return q.limit - q.used
}

// free returns the space that is left, which is negative past the limit.
func (q *quota) free() int64 { return q.change(0) }

// A queue is the pipeline of one signal of one tenant, within a quota.
type queue struct {
	*delivery.Pipeline
	quota *quota

	// mu keeps one update from undoing a later one.
	mu sync.Mutex
	// held is its space on disk as last seen, and promised that of the exports in progress.
	held, promised int64
	ceiling        int64
	closed         bool
}

func (q *quota) add(p *delivery.Pipeline) *queue { return &queue{Pipeline: p, quota: q, ceiling: -1} }

func (q *queue) export(ctx context.Context, payload encode.Payload) error {
	size := int64(len(payload.Data))
	q.update(size)
	defer q.update(-size)
	return q.Export(ctx, payload)
}

// update counts the queue's space as it is now, with a change to what is promised, and
// limits the queue to its share. It returns the space.
func (q *queue) update(promise int64) int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	var held int64
	if !q.closed {
		held = q.SpoolBytes()
	}
	left := q.quota.change(held - q.held + promise)
	q.held, q.promised = held, q.promised+promise
	if ceiling := shareOf(left + q.held + q.promised); ceiling != q.ceiling {
		q.ceiling = ceiling
		q.LimitSpool(ceiling)
	}
	return held
}

// leave stops counting a queue that is shut down. Its files are then part of the rest.
func (q *queue) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.quota.change(-q.held)
	q.held, q.closed = 0, true
}
