package view

import (
	"container/list"
	"reflect"
	"slices"
)

// slotOverhead is what a kept item costs beyond its own fields: its list
// element, its place in the index of running calls, and the allocator's
// rounding.
const slotOverhead = 192

func sizeOf[T any]() int { return int(reflect.TypeFor[T]().Size()) }

// A pool is a share of the memory. When it is full, the oldest item of its
// largest bucket is evicted, so a flood of one kind evicts only its own kind.
type pool struct {
	limit, bytes int
	buckets      []*bucket
}

// A bucket holds one group's transitions, or its calls of one outcome, with the
// least recently changed first.
type bucket struct {
	pool  *pool
	group *group
	items list.List // of item
	bytes int
}

// An item is a *call or a *transition.
type item interface{ itemSlot() *slot }

// slot is an item's identity and its place in a bucket.
type slot struct {
	ID       uint64 `json:"id"`
	revision uint64 // of the store, when the item last changed
	bucket   *bucket
	element  *list.Element
	charged  int // bytes counted against the bucket and the pool
}

func (s *slot) itemSlot() *slot { return s }

func (p *pool) newBucket(g *group) *bucket {
	b := &bucket{pool: p, group: g}
	p.buckets = append(p.buckets, b)
	return b
}

// nextToEvict returns nil if the pool is within its limit.
func (p *pool) nextToEvict() item {
	if p.bytes <= p.limit {
		return nil
	}
	return slices.MaxFunc(p.buckets, func(a, b *bucket) int { return a.bytes - b.bytes }).oldest()
}

// put makes it the bucket's newest item, and removes it from any other bucket.
func (b *bucket) put(it item, size int) {
	at := it.itemSlot()
	if at.bucket == b {
		b.items.MoveToBack(at.element)
	} else {
		at.unlink()
		at.bucket, at.element = b, b.items.PushBack(it)
	}
	at.charge(size)
}

// oldest returns nil if the bucket is empty.
func (b *bucket) oldest() item {
	if front := b.items.Front(); front != nil {
		return front.Value.(item)
	}
	return nil
}

func (b *bucket) removeFromPool() {
	b.pool.buckets = slices.DeleteFunc(b.pool.buckets, func(other *bucket) bool { return other == b })
}

func (s *slot) charge(size int) {
	s.bucket.bytes += size - s.charged
	s.bucket.pool.bytes += size - s.charged
	s.charged = size
}

func (s *slot) unlink() {
	if s.bucket != nil {
		s.charge(0)
		s.bucket.items.Remove(s.element)
		s.bucket, s.element = nil, nil
	}
}
