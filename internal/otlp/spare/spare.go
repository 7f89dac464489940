// Package spare keeps large buffers between uses. A sync.Pool alone loses them in
// two garbage collections, which a busy program has between one batch and the next.
package spare

import "sync"

// What a pool holds on to for good: enough for a few usual batches in flight.
const maxKept, maxKeptBytes = 8, 1536 << 10

// maxPooledBytes keeps a huge batch from pinning its space at all.
const maxPooledBytes = 8 << 20

// A Pool holds on to a few values for good, and to the others as a sync.Pool does.
// The zero value is ready, and is safe for concurrent use.
type Pool[T any] struct {
	mu        sync.Mutex
	kept      []sized[T]
	keptBytes int
	rest      sync.Pool
}

type sized[T any] struct {
	value T
	bytes int
}

// Get returns a value that was given to the pool, if there is one. The latest is
// first, since it is the most likely to be in the CPU's cache.
func (p *Pool[T]) Get() (value T, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.kept) - 1
	if last < 0 {
		value, ok = p.rest.Get().(T)
		return value, ok
	}
	latest := p.kept[last]
	p.kept[last] = sized[T]{}
	p.kept, p.keptBytes = p.kept[:last], p.keptBytes-latest.bytes
	return latest.value, true
}

// Put offers the pool a value that holds that many bytes.
func (p *Pool[T]) Put(value T, bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case len(p.kept) < maxKept && p.keptBytes+bytes <= maxKeptBytes:
		p.kept, p.keptBytes = append(p.kept, sized[T]{value, bytes}), p.keptBytes+bytes
	case bytes <= maxPooledBytes:
		p.rest.Put(value)
	}
}
