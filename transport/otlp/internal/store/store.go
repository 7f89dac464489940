// Package store keeps the bytes of waiting batches, in memory or in a spool on
// disk, and says which must go when a limit on size or age is passed. It knows
// nothing of backends, or of what the bytes mean.
package store

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
	"github.com/holdfast/holdfast/transport/otlp/internal/ledger"
	"github.com/holdfast/holdfast/transport/otlp/internal/spool"
	"github.com/holdfast/holdfast/transport/otlp/internal/worker"
)

// Why entries are evicted.
var (
	ErrOversized = ledger.TooLarge(errors.New("the batch is larger than the whole queue"))
	errQueueFull = record.Typed("queue_full", errors.New("the queue is full (see WithQueueBytes)"))
	errSpoolFull = record.Typed("queue_full", errors.New("the spool is full (see WithSpoolBytes)"))
	errExpired   = record.Typed("expired", errors.New("the batch grew too old (see WithMaxAge)"))
)

// Config is a store's limits.
type Config struct {
	QueueBytes int64
	MaxAge     time.Duration
	SpoolDir   string // empty for no spool
	SpoolBytes int64
}

// An Entry is one batch's bytes.
type Entry struct {
	// ID rises with each entry, also across restarts.
	ID    uint64
	Born  time.Time
	Items int
	Size  int

	data   []byte // nil once it is on disk
	onDisk bool
	exempt int // bytes that count toward no limit
	pins   int
	place  *list.Element // nil once removed
	quota  *quota        // nil until Keep
	cost   int64
}

// OnDisk reports whether the entry would survive the process.
func (e *Entry) OnDisk() bool { return e.onDisk }

func (e *Entry) file() spool.File {
	return spool.File{Seq: e.ID, UnixMilli: e.Born.UnixMilli(), Items: e.Items, Bytes: e.Size}
}

type quota struct {
	used, limit int64
	full        error
}

func (q *quota) exceeded() bool { return q.used > q.limit }

// A Store is not safe for concurrent use, and none of its methods but Open,
// CatchUp and Close waits for the disk. Reading and writing go through a Ref.
type Store struct {
	maxAge   time.Duration
	spool    *spool.Dir // nil if there is none
	removals worker.Worker
	warn     func(error)

	entries      list.List // of *Entry, oldest first
	lastID       uint64
	memory, disk quota
	// oversized entries would not fit in an empty store. They stay only while
	// they are pinned, and push out no others.
	oversized []*Entry
}

// Open returns a store, and the entries that an earlier run left in its spool.
// Problems that lose no data go to warn, from any goroutine.
func Open(cfg Config, warn func(error)) (*Store, []*Entry, error) {
	s := &Store{
		maxAge: cfg.MaxAge, warn: warn,
		memory: quota{limit: cfg.QueueBytes, full: errQueueFull},
		disk:   quota{limit: cfg.SpoolBytes, full: errSpoolFull},
	}
	if cfg.SpoolDir == "" {
		return s, nil, nil
	}
	dir, contents, err := spool.Open(cfg.SpoolDir)
	if err != nil {
		return nil, nil, fmt.Errorf("WithSpool: %w", err)
	}
	s.spool = dir
	if n := len(contents.Unknown); n > 0 {
		warn(fmt.Errorf("the spool holds %d files that are not batches of this release, such as %q; they are left alone", n, contents.Unknown[0]))
	}
	var found []*Entry
	for _, f := range contents.Files {
		e := s.push(&Entry{ID: f.Seq, Born: f.Born(), Items: f.Items, Size: f.Bytes, onDisk: true})
		s.Keep(e)
		found = append(found, e)
	}
	return s, found, nil
}

// Add takes over data, of which exempt bytes count toward no limit. Until Keep
// is called, neither does the rest.
func (s *Store) Add(data []byte, items, exempt int, now time.Time) *Entry {
	return s.push(&Entry{ID: s.lastID + 1, Born: now, Items: items, Size: len(data), data: data, exempt: exempt})
}

func (s *Store) push(e *Entry) *Entry {
	s.lastID, e.place = e.ID, s.entries.PushBack(e)
	return e
}

// Keep makes e count toward the limit of the place where it is. It returns
// false if e alone is over that limit.
func (s *Store) Keep(e *Entry) (fits bool) {
	e.quota, e.cost = &s.memory, int64(e.Size-e.exempt)
	if e.onDisk {
		e.quota, e.cost = &s.disk, spool.DiskBytes(e.Size-e.exempt)
	}
	if e.cost > e.quota.limit {
		s.oversized, e.cost = append(s.oversized, e), 0
		return false
	}
	e.quota.used += e.cost
	return true
}

// Remove frees e. Its bytes stay readable through the Refs that pin it.
func (s *Store) Remove(e *Entry) {
	s.entries.Remove(e.place)
	e.place = nil
	if e.quota != nil {
		e.quota.used -= e.cost
	}
	s.release(e)
}

// Pin keeps e from being evicted, and its bytes from being reused, until Unpin.
func (s *Store) Pin(e *Entry) Ref {
	e.pins++
	return Ref{entry: e, spool: s.spool, file: e.file(), data: e.data, onDisk: e.onDisk}
}

// Unpin ends a pin, and takes note of what was done through its Ref.
func (s *Store) Unpin(r *Ref) {
	e := r.entry
	e.pins--
	if r.moved {
		e.onDisk = r.onDisk
	}
	s.release(e)
}

// release frees the copies of e that are no longer needed.
func (s *Store) release(e *Entry) {
	removed := e.place == nil
	if e.pins == 0 && (removed || e.onDisk) {
		encode.Recycle(e.data)
		e.data = nil
	}
	if removed && e.onDisk {
		e.onDisk = false
		file := e.file()
		s.removals.Post(func() {
			if err := s.spool.Remove(file); err != nil {
				s.warn(fmt.Errorf("a finished batch stays in the spool, and the next start will send it: %w", err))
			}
		})
	}
}

// unpinned yields the entries that may be evicted, oldest first. The one
// yielded may be removed.
func (s *Store) unpinned() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for place := s.entries.Front(); place != nil; {
			e := place.Value.(*Entry)
			if place = place.Next(); e.pins == 0 && !yield(e) {
				return
			}
		}
	}
}

// Expire calls evict for each entry that is too old, and returns when the next
// will be, or zero. evict must call Remove.
func (s *Store) Expire(now time.Time, evict func(*Entry, error)) (next time.Time) {
	for e := range s.unpinned() {
		if at := e.Born.Add(s.maxAge); now.Before(at) {
			return at
		}
		evict(e, errExpired)
	}
	return time.Time{}
}

// Trim calls evict for the oldest entries until the store is within its limits.
// evict must call Remove.
func (s *Store) Trim(evict func(*Entry, error)) {
	s.oversized = slices.DeleteFunc(s.oversized, func(e *Entry) bool {
		if e.place != nil && e.pins == 0 {
			evict(e, ErrOversized)
		}
		return e.place == nil
	})
	for e := range s.unpinned() {
		if !s.memory.exceeded() && !s.disk.exceeded() {
			return
		}
		if e.cost > 0 && e.quota.exceeded() {
			evict(e, e.quota.full)
		}
	}
}

// LastID returns the ID of the newest entry there has been.
func (s *Store) LastID() uint64 { return s.lastID }

// Used returns the bytes that count toward each limit.
func (s *Store) Used() (memory, disk int64) { return s.memory.used, s.disk.used }

// HasSpool reports whether entries can be written to disk.
func (s *Store) HasSpool() bool { return s.spool != nil }

// Durable reports whether all that counts toward a limit is on disk.
func (s *Store) Durable() bool { return s.spool != nil && s.memory.used == 0 }

// CatchUp waits until the files of removed entries are gone, or ctx ends. It is
// safe for concurrent use.
func (s *Store) CatchUp(ctx context.Context) { s.removals.CatchUp(ctx) }

// Close finishes removing files, and releases the spool. It is safe for
// concurrent use.
func (s *Store) Close(ctx context.Context) error {
	if s.removals.Close(ctx) {
		s.warn(errors.New("some finished batches stay in the spool, and the next start will send them"))
	}
	if s.spool == nil {
		return nil
	}
	return s.spool.Close()
}
