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

// A pool is a share of the memory. When it is full, its largest shelf gives up
// its oldest item, so a flood of one kind pushes out only its own kind.
type pool struct {
	limit, bytes int
	shelves      []*shelf
}

// A shelf holds one group's transitions, or its calls of one outcome, with the
// least recently changed first.
type shelf struct {
	pool  *pool
	group *group
	items list.List // of item
	bytes int
}

// An item is a *call or a *transition.
type item interface{ place() *slot }

// slot is an item's identity and its place on a shelf.
type slot struct {
	ID       uint64 `json:"id"`
	revision uint64 // of the store, when the item last changed
	shelf    *shelf
	element  *list.Element
	charged  int
}

func (s *slot) place() *slot { return s }

func (p *pool) newShelf(g *group) *shelf {
	s := &shelf{pool: p, group: g}
	p.shelves = append(p.shelves, s)
	return s
}

// excess returns the next item to evict, or nil if the pool is within its limit.
func (p *pool) excess() item {
	if p.bytes <= p.limit {
		return nil
	}
	return slices.MaxFunc(p.shelves, func(a, b *shelf) int { return a.bytes - b.bytes }).oldest()
}

// put makes it the shelf's newest item, and takes it off any other shelf.
func (s *shelf) put(it item, size int) {
	at := it.place()
	if at.shelf == s {
		s.items.MoveToBack(at.element)
	} else {
		at.vacate()
		at.shelf, at.element = s, s.items.PushBack(it)
	}
	at.charge(size)
}

// oldest returns nil if the shelf is empty.
func (s *shelf) oldest() item {
	if front := s.items.Front(); front != nil {
		return front.Value.(item)
	}
	return nil
}

func (s *shelf) dismantle() {
	s.pool.shelves = slices.DeleteFunc(s.pool.shelves, func(other *shelf) bool { return other == s })
}

func (s *slot) charge(size int) {
	s.shelf.bytes += size - s.charged
	s.shelf.pool.bytes += size - s.charged
	s.charged = size
}

func (s *slot) vacate() {
	if s.shelf != nil {
		s.charge(0)
		s.shelf.items.Remove(s.element)
		s.shelf, s.element = nil, nil
	}
}
