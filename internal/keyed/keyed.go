// Package keyed keeps state for keys that untrusted clients choose, in bounded
// memory.
package keyed

import (
	"hash/maphash"
	"sync"
	"time"
)

// candidates is how many slots of each region a new key examines, which bounds
// the time that it holds the lock.
const candidates = 8

// Worth ranks values for eviction: the lowest goes first.
type Worth int

const (
	// Idle values can be made again with no loss.
	Idle Worth = iota
	// Active values hold a count.
	Active
	// Protecting values, such as open breakers, are blocking calls to a dependency
	// that is down.
	Protecting
)

// Table maps keys to values. It is safe for concurrent use.
//
// Evicting the least recently used key would let a flood of new keys reset any
// other. So three quarters of the slots are stable: a key keeps one until its
// value is idle. A new key that finds none free goes to the overflow slots,
// where it replaces a key of the least worth, and of those the least used.
//
// Only a key's hash is kept, so a long key costs no more than a short one. The
// seed is random, so that collisions cannot be arranged.
type Table[V any] struct {
	seed  maphash.Seed
	size  int
	worth func(value V, unused time.Duration) Worth

	mu               sync.Mutex
	index            map[uint64]int // from a key's hash to its slot
	slots            []slot[V]
	stable, overflow region
}

type slot[V any] struct {
	hash     uint64
	uses     uint64
	lastUsed time.Time
	value    V
}

// region is a range of slots, visited in a circle.
type region struct{ start, length, cursor int }

func (r *region) next() int {
	r.cursor = (r.cursor + 1) % r.length
	return r.start + r.cursor
}

// New returns a table of at most size keys, where size is 4 or more. worth
// rates a value that has been unused for so long. It is called under the
// table's lock.
func New[V any](size int, worth func(value V, unused time.Duration) Worth) *Table[V] {
	overflow := size / 4
	return &Table[V]{
		seed: maphash.MakeSeed(), size: size, worth: worth, index: map[uint64]int{},
		stable:   region{length: size - overflow},
		overflow: region{start: size - overflow, length: overflow},
	}
}

// Get returns the value for key, which create makes if there is none. create
// runs outside the lock; of concurrent results for one key, the first is kept.
func (t *Table[V]) Get(key string, create func() V) V {
	hash, now := maphash.String(t.seed, key), time.Now()
	t.mu.Lock()
	value, ok := t.use(hash, now)
	t.mu.Unlock()
	if ok {
		return value
	}

	created := create()
	t.mu.Lock()
	defer t.mu.Unlock()
	if value, ok := t.use(hash, now); ok {
		return value
	}
	i := len(t.slots)
	if i < t.size {
		t.slots = append(t.slots, slot[V]{})
	} else {
		i = t.victim(now)
		delete(t.index, t.slots[i].hash)
	}
	t.index[hash], t.slots[i] = i, slot[V]{hash: hash, uses: 1, lastUsed: now, value: created}
	return created
}

func (t *Table[V]) use(hash uint64, now time.Time) (value V, ok bool) {
	i, ok := t.index[hash]
	if !ok {
		return value, false
	}
	s := &t.slots[i]
	s.uses++
	s.lastUsed = now
	return s.value, true
}

// victim chooses the slot that a new key takes in a full table.
func (t *Table[V]) victim(now time.Time) int {
	worthOf := func(i int) Worth { return t.worth(t.slots[i].value, now.Sub(t.slots[i].lastUsed)) }
	for range candidates {
		if i := t.stable.next(); worthOf(i) == Idle {
			return i
		}
	}
	least, leastWorth := -1, Idle
	for range candidates {
		i := t.overflow.next()
		worth := worthOf(i)
		if worth == Idle {
			return i
		}
		if least < 0 || worth < leastWorth || worth == leastWorth && t.slots[i].uses < t.slots[least].uses {
			least, leastWorth = i, worth
		}
	}
	return least
}
