package store

import (
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/telemetry"
)

// Why entries are evicted.
var (
	ErrOversized = ledger.TooLarge(errors.New("the batch is larger than the whole queue"))
	errQueueFull = record.Typed("queue_full", setting.Limit("WithQueueBytes", "the queue is full"))
	errSpoolFull = record.Typed("queue_full", setting.Limit("WithSpoolBytes", "the spool is full"))
	errExpired   = record.Typed("expired", setting.Limit("WithMaxAge", "the batch grew too old"))
	errDeleted   = Unreadable(errors.New("the spool's files were deleted"))
)

// LimitBehind returns the limit that caused a loss, and false if none did.
func LimitBehind(cause error) (telemetry.Limit, bool) {
	if errors.Is(cause, errExpired) {
		return telemetry.LimitAge, true
	}
	return telemetry.LimitSize, errors.Is(cause, errQueueFull) || errors.Is(cause, errSpoolFull)
}

// An Evictor chooses what must go when a limit is passed.
type Evictor struct {
	cfg      *Config
	memory   *memory
	disk     *disk
	entries  *Entries
	pager    *pager
	listener Listener
}

// Expire evicts what is too old, and returns when more will be, or zero.
func (v *Evictor) Expire(now time.Time) (next time.Time) {
	tooOld := func(born time.Time) bool {
		at := born.Add(v.cfg.MaxAge)
		if now.Before(at) {
			next = earliest(next, at)
		}
		return !now.Before(at)
	}
	for _, entries := range []*byAge{&v.memory.counted, &v.memory.exempt, &v.disk.entries} {
		for len(*entries) > 0 && tooOld((*entries)[0].Born) {
			e := entries.oldestUnpinned()
			if e == nil || !tooOld(e.Born) {
				break
			}
			v.listener.Evicted(e, errExpired)
		}
	}
	for len(v.disk.unloaded) > 0 && !v.disk.unloaded[0].loading && tooOld(v.disk.unloaded[0].unloadedSummary.Newest) {
		v.pager.drop(v.disk.unloaded[0], errExpired)
	}
	return next
}

// Trim evicts the oldest batches until the store is within its limits, and unloads
// entries if there are too many.
func (v *Evictor) Trim() {
	v.entries.oversized = slices.DeleteFunc(v.entries.oversized, func(e *Entry) bool {
		if !e.removed && e.pins == 0 {
			v.listener.Evicted(e, ErrOversized)
		}
		return e.removed
	})
	for v.memory.used > v.memory.limit {
		e := v.memory.counted.oldestUnpinned()
		if e == nil {
			break
		}
		v.listener.Evicted(e, errQueueFull)
	}
	for freed := !v.cfg.NeverEvict; freed && v.disk.used > v.disk.room(); {
		freed = v.trimDisk()
	}
	v.pager.unload()
}

// trimDisk takes one step toward the spool's limit, if it can.
func (v *Evictor) trimDisk() bool {
	d := v.disk
	if e := d.entries.oldestUnpinned(); e != nil && e.ID <= d.loadedUpTo() {
		if s := d.segments[e.record.Segment]; s.trimming {
			v.listener.Evicted(e, errSpoolFull)
		} else {
			s.trimming = true // not counting its finished batches may be enough
			d.count(s)
		}
		return true
	}
	// A segment that need not go whole is about to be loaded, and is trimmed then.
	if len(d.unloaded) == 0 || d.unloaded[0].loading || d.used-d.unloaded[0].cost < d.room() {
		return false
	}
	v.pager.drop(d.unloaded[0], errSpoolFull)
	return true
}

// evictMissing gives up what was in files that somebody has deleted. Pinned
// entries are left to the requests that have them.
func (v *Evictor) evictMissing(files map[*spool.Segment]bool) {
	for _, e := range slices.Clone(v.disk.entries) {
		if e.pins == 0 && files[e.record.Segment] {
			v.listener.Evicted(e, errDeleted)
		}
	}
	for _, s := range slices.Clone(v.disk.unloaded) {
		if files[s.file] {
			v.pager.drop(s, errDeleted)
		}
	}
}

// earliest returns the earlier of two times, where zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
