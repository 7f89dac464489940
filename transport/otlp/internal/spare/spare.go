// Package spare keeps large buffers between uses. A sync.Pool alone loses them in
// two garbage collections, which a busy program has between one batch and the next.
package spare

import "sync"

// A Pool holds on to a few values for good, and to the others as a sync.Pool does.
// It is safe for concurrent use.
type Pool[T any] struct {
	// Keep is how many it holds on to.
	Keep int

	mu   sync.Mutex
	kept []T
	rest sync.Pool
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
	value, p.kept[last] = p.kept[last], value
	p.kept = p.kept[:last]
	return value, true
}

// Put gives the pool a value. One that is outsized is not held on to.
func (p *Pool[T]) Put(value T, outsized bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if outsized || len(p.kept) >= p.Keep {
		p.rest.Put(value)
		return
	}
	p.kept = append(p.kept, value)
}
