package store

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/internal/times"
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

// LimitSpool allows the spool no more than that many bytes from now on, for a user whose
// own limit covers several spools. It makes no batch count as too large.
func (v *Evictor) LimitSpool(bytes int64) { v.disk.setCeiling(bytes) }

// Expire evicts what is too old, and returns when more will be, or zero.
func (v *Evictor) Expire(now time.Time) (next time.Time) {
	tooOld := func(born time.Time) bool {
		at := born.Add(v.cfg.MaxAge)
		if now.Before(at) {
			next = times.Earliest(next, at)
		}
		return !now.Before(at)
	}
	for _, entries := range allEntries(v.memory, v.disk) {
		for len(*entries) > 0 && tooOld((*entries)[0].Born) {
			e := entries.oldestUnpinned()
			if e == nil || !tooOld(e.Born) {
				break
			}
			v.listener.Evicted(e, errExpired)
		}
	}
	for _, x := range v.disk.indexes() {
		for p := x.oldestPage(); p != nil && tooOld(p.summary.Newest); p = x.oldestPage() {
			v.pager.drop(p, errExpired)
		}
	}
	return next
}

// Trim evicts batches until the store is within its limits: the deferred ones, and then
// the oldest. It unloads entries if there are too many.
func (v *Evictor) Trim() {
	v.entries.oversized = slices.DeleteFunc(v.entries.oversized, func(e *Entry) bool {
		if !e.removed && e.pins == 0 {
			v.listener.Evicted(e, ErrOversized)
		}
		return e.removed
	})
	for v.memory.used > v.memory.limit {
		e := cmp.Or(v.memory.deferred.oldestUnpinned(), v.memory.ready.oldestUnpinned())
		if e == nil {
			break
		}
		v.listener.Evicted(e, errQueueFull)
	}
	for freed := !v.cfg.NeverEvict; freed && v.disk.used > v.disk.room(); {
		freed = v.trimDeferred() || v.trimOldest()
	}
	v.pager.unload()
}

// trimDeferred evicts the oldest deferred data on disk, unless other data keeps its file.
func (v *Evictor) trimDeferred() bool {
	d := v.disk
	if e := d.deferred.entries.oldestUnpinned(); e != nil {
		if s := d.segments[e.record.Segment]; s.trimming || s.onlyDeferred() {
			v.listener.Evicted(e, errSpoolFull)
			return true
		}
	}
	p := d.deferred.oldestPage()
	if p == nil || !p.segment.trimming && !p.segment.onlyDeferred() {
		return false
	}
	v.pager.drop(p, errSpoolFull)
	return true
}

// trimOldest takes one step toward the spool's limit, if it can.
func (v *Evictor) trimOldest() bool {
	d := v.disk
	if e := d.ready.entries.oldestUnpinned(); e != nil && e.ID <= d.ready.loadedUpTo() {
		if s := d.segments[e.record.Segment]; s.trimming {
			v.listener.Evicted(e, errSpoolFull)
		} else {
			s.trimming = true // not counting its finished batches may be enough
			d.count(s)
		}
		return true
	}
	// A segment that need not go whole is about to be loaded, and is trimmed then.
	p := d.ready.oldestPage()
	if p == nil || d.used-p.segment.cost < d.room() {
		return false
	}
	v.pager.drop(p, errSpoolFull)
	return true
}

// evictMissing gives up what was in files that somebody has deleted. Pinned
// entries are left to the requests that have them, and pages to the task that loads them.
func (v *Evictor) evictMissing(files map[*spool.Segment]bool) {
	for _, x := range v.disk.indexes() {
		for _, e := range slices.Clone(x.entries) {
			if e.pins == 0 && files[e.record.Segment] {
				v.listener.Evicted(e, errDeleted)
			}
		}
		for _, p := range slices.Clone(x.pages) {
			if files[p.segment.file] && !p.loading {
				v.pager.drop(p, errDeleted)
			}
		}
	}
}
