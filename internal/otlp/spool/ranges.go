package spool

import (
	"slices"
	"sort"
)

// A Range is the items from Lo up to, but without, Hi.
type Range struct{ Lo, Hi int }

// Ranges is a set of items: ranges in rising order that do not touch.
type Ranges []Range

// Add puts the items of r in the set, and reports whether any was new.
func (rs *Ranges) Add(r Range) bool {
	if holder, ok := rs.Find(r.Lo); r.Lo >= r.Hi || ok && r.Hi <= holder.Hi {
		return false
	}
	set := *rs
	i := sort.Search(len(set), func(i int) bool { return set[i].Hi >= r.Lo })
	j := sort.Search(len(set), func(j int) bool { return set[j].Lo > r.Hi })
	if i < j {
		r = Range{min(r.Lo, set[i].Lo), max(r.Hi, set[j-1].Hi)}
	}
	*rs = slices.Replace(set, i, j, r)
	return true
}

// AddAll puts the items of other in the set, with shift added to their numbers.
func (rs *Ranges) AddAll(other Ranges, shift int) {
	for _, r := range other {
		rs.Add(Range{r.Lo + shift, r.Hi + shift})
	}
}

// Find returns the range that holds item.
func (rs Ranges) Find(item int) (Range, bool) {
	if rest := rs.from(item); len(rest) > 0 && rest[0].Lo <= item {
		return rest[0], true
	}
	return Range{}, false
}

// from returns the ranges that hold item or come after it.
func (rs Ranges) from(item int) Ranges {
	return rs[sort.Search(len(rs), func(i int) bool { return rs[i].Hi > item }):]
}

// Without returns the items that are not in other.
func (rs Ranges) Without(other Ranges) (rest Ranges) {
	for _, r := range rs {
		for ; len(other) > 0 && other[0].Lo < r.Hi; other = other[1:] {
			rest.Add(Range{r.Lo, other[0].Lo})
			r.Lo = max(r.Lo, other[0].Hi)
			if r.Lo >= r.Hi {
				break // other[0] may reach into the next range too
			}
		}
		rest.Add(r)
	}
	return rest
}

// Items returns the number of items in the set.
func (rs Ranges) Items() (n int) {
	for _, r := range rs {
		n += r.Hi - r.Lo
	}
	return n
}
