// Package store keeps the bytes of waiting batches, in memory or in a spool on
// disk, and says which must go when a limit on size or age is passed. It knows
// nothing of backends, or of what the bytes mean.
package store

import (
	"path/filepath"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger/forecast"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/telemetry"
)

// Config is a store's settings.
type Config struct {
	QueueBytes int64
	MaxAge     time.Duration

	SpoolDir   string // empty for no spool
	SpoolBytes int64
	// Shared lets other processes use SpoolDir too, and Owner says whose data
	// this one may adopt.
	Shared bool
	Owner  spool.Owner
	// AnyOwner adopts everything that ended processes have left.
	AnyOwner bool
	// NeverEvict leaves it to HasRoom's caller to keep the spool within its limit.
	NeverEvict bool
	// SyncWrites makes Syncer.Commit wait for the disk.
	SyncWrites bool
	// RejectedBytes is the room for rejected data. With none, it is not kept.
	RejectedBytes int64
	// Slicer cuts out the items that are rejected of a batch, from lo up to hi.
	Slicer interface {
		Slice(data []byte, lo, hi int) []byte
	}
	// Disk is the real one if it is nil.
	Disk spool.Disk
}

// A Note is a few bytes that a spool keeps for its user, beside the batches.
type Note = spool.Note

// A Listener hears what the store does of its own accord. It is called from
// within the store's methods, and so under the lock that guards them.
type Listener interface {
	// Found tells of items that an earlier run or another process has left.
	// Each will be Loaded or Lost.
	Found(items int)
	// FoundNotes tells of their notes, which stay until SetNote absorbs them.
	FoundNotes([]Note)
	// Loaded gives a batch in the spool an entry, and Unloaded takes an unpinned
	// one away until its turn comes closer.
	Loaded(*Entry)
	Unloaded(*Entry)
	// Evicted must call Remove.
	Evicted(e *Entry, cause error)
	// Lost tells of items without an entry, which were taken between two times.
	Lost(items int, from, to time.Time, cause error)
}

// A Store is not safe for concurrent use, and its methods do not compress or
// wait for the disk, except where they say so. That work is done through a Ref,
// a Task or the Syncer.
type Store struct {
	Syncer *Syncer

	cfg      Config
	listener Listener
	warn     func(error)
	spool    *spool.Spool // nil if there is none
	found    spool.Scan   // until Start
	codec    spool.Codec

	lastID uint64
	memory memory
	disk   disk

	pager    pager
	evictor  evictor
	packer   packer
	rejecter rejecter
	watcher  watcher
	census   census
	// urgent is the next task, if it is not nil.
	urgent         *Task
	busy, stopping bool
}

// Open returns a store, and waits for the disk if it has a spool. Call Start
// before the rest. Problems that lose no data go to warn, from any goroutine.
func Open(cfg Config, listener Listener, warn func(error)) (*Store, error) {
	s := &Store{cfg: cfg, listener: listener, warn: warn}
	if cfg.SpoolDir != "" {
		var err error
		s.spool, s.found, err = spool.Open(spool.Config{
			Path: cfg.SpoolDir, Shared: cfg.Shared, Owner: cfg.Owner, AnyOwner: cfg.AnyOwner, Disk: cfg.Disk, Warn: warn,
			SegmentBytes: spool.SegmentBytes(cfg.SpoolBytes), RejectedBytes: cfg.RejectedBytes,
		})
		if err != nil {
			return nil, setting.Invalid(cfg.Option(), err)
		}
		s.census = census{counter: spool.NewRejectedCounter(s.spool.Path()), dir: filepath.Dir(s.spool.Path())}
	}
	s.Syncer = &Syncer{spool: s.spool, syncWrites: cfg.SyncWrites}
	s.memory = memory{limit: cfg.QueueBytes, toDisk: s.HasSpool()}
	s.disk = disk{total: cfg.SpoolBytes, segments: map[*spool.Segment]*segment{}}
	s.pager = pager{disk: &s.disk, spool: s.spool, listener: listener, warn: warn}
	s.evictor = evictor{maxAge: cfg.MaxAge, sparesDisk: cfg.NeverEvict, memory: &s.memory, disk: &s.disk, pager: &s.pager, listener: listener}
	s.packer.store, s.rejecter.store, s.watcher.store = s, s, s
	return s, nil
}

// Start tells the listener what Open has found.
func (s *Store) Start(now time.Time) {
	s.disk.share(s.found)
	s.take(s.found)
	s.found, s.watcher.due = spool.Scan{}, now.Add(surveyEvery)
	s.Trim()
}

// Option names the option that asks for this kind of spool.
func (c Config) Option() string {
	if c.Shared {
		return "WithSharedSpool"
	}
	return "WithSpool"
}

// take enters what a survey has found.
func (s *Store) take(survey spool.Scan) {
	if len(survey.Notes) > 0 {
		s.listener.FoundNotes(survey.Notes)
	}
	for _, found := range survey.Segments {
		s.lastID = max(s.lastID, found.Summary.MaxID)
		s.disk.addCold(found)
		s.listener.Found(found.Waiting.Items())
	}
}

// Add takes over data. It counts toward a limit once Keep is called, unless it is
// exempt.
func (s *Store) Add(data []byte, items int, exempt bool, now time.Time) *Entry {
	s.lastID = max(s.lastID+1, uint64(max(now.UnixNano(), 0)))
	e := &Entry{Batch: spool.Batch{ID: s.lastID, Born: now, Items: items, Size: len(data)}, raw: data, exempt: exempt}
	e.waiting = spool.Ranges{{Hi: items}}
	s.memory.add(e)
	return e
}

// WantsPacked reports whether e should be compressed before it is kept in
// memory: if there is a backlog, or room is getting short.
func (s *Store) WantsPacked(e *Entry, backlog bool) bool {
	return !e.exempt && (backlog || s.memory.crowded(s.memory.costOf(e)))
}

// Keep makes e count toward the limit of the place where it is. It returns
// false if e alone is over that limit.
func (s *Store) Keep(e *Entry) (fits bool) {
	e.kept = true
	if !e.OnDisk() {
		s.checkSize(e, s.memory.costOf(e), s.memory.limit)
		s.memory.count(e)
	}
	return !e.oversized
}

func (s *Store) checkSize(e *Entry, cost, limit int64) {
	if cost > limit {
		e.oversized, s.evictor.oversized = true, append(s.evictor.oversized, e)
	}
}

// Settle notes that the items of e from lo up to hi are delivered or lost. Ranges
// may come in any order, and may overlap.
func (s *Store) Settle(e *Entry, lo, hi int) {
	if lo < hi {
		e.waiting = e.waiting.Without(spool.Ranges{{Lo: lo, Hi: hi}})
	}
	s.release(e)
}

// SetAside keeps a copy of the items of e from lo up to hi, which the backend
// has rejected, if there is a place for that. Call it before Settle or Remove.
func (s *Store) SetAside(e *Entry, lo, hi int, reason error) {
	if s.HasSpool() && s.cfg.RejectedBytes > 0 && !e.exempt {
		s.rejecter.add(e, lo, hi, reason)
	}
}

// Remove frees e. Bytes in memory stay readable through the Refs that pin it.
func (s *Store) Remove(e *Entry) {
	e.removed = true
	if e.OnDisk() {
		s.disk.remove(e)
	} else {
		s.memory.remove(e)
	}
	s.Settle(e, 0, e.Items)
}

// Pin keeps e from being evicted or unloaded, and its bytes from being reused,
// until Unpin.
func (s *Store) Pin(e *Entry) Ref {
	e.pins++
	s.pager.pins++
	return Ref{
		entry: e, spool: s.spool, codec: &s.codec,
		batch: e.Batch, raw: e.raw, packed: e.packed, record: e.record, neededAside: e.asides > 0,
	}
}

// Unpin ends a pin, and takes note of what was done through its Ref.
func (s *Store) Unpin(r *Ref) {
	e := r.entry
	e.pins--
	s.pager.pins--
	switch written := r.record != nil && r.record != e.record; {
	case written && (e.removed || e.OnDisk()):
		s.spool.Finish(r.record, spool.Range{Hi: e.Items}) // this copy is not needed
	case written:
		s.memory.remove(e)
		e.record = r.record
		s.checkSize(e, e.share(e.record.Space()), s.disk.limit)
		s.disk.add(e)
		s.disk.ratio.add(e, e.cost)
		s.watcher.written += e.cost
	case r.packed != nil && e.packed == nil && !e.removed && !e.OnDisk():
		e.packed = r.packed
		s.memory.ratio.add(e, s.memory.costOf(e))
		if e.kept {
			s.memory.count(e)
		}
	}
	s.release(e)
}

// release frees what is no longer needed of e, in memory and on disk.
func (s *Store) release(e *Entry) {
	if e.asides == 0 && e.OnDisk() {
		for _, settled := range (spool.Ranges{{Hi: e.Items}}).Without(e.waiting) {
			s.spool.Finish(e.record, settled)
		}
	}
	if e.pins > 0 {
		return
	}
	if e.removed || e.OnDisk() || e.packed != nil {
		encode.Recycle(e.raw)
		e.raw = nil
	}
	if e.removed || e.OnDisk() {
		e.packed = nil
	}
}

// Expire evicts what is too old, and returns when more will be, or zero.
func (s *Store) Expire(now time.Time) time.Time { return s.evictor.expire(now) }

// Trim evicts the oldest entries until the store is within its limits, and
// unloads entries if there are too many.
func (s *Store) Trim() {
	s.evictor.trim()
	s.pager.unload()
}

// NextTask returns work that is due, or else when there will be some, or zero.
// There is no more until Finish is called. backlog says that entries are likely
// to wait for a while.
func (s *Store) NextTask(backlog bool, now time.Time) (task *Task, next time.Time) {
	if s.busy {
		return nil, time.Time{}
	}
	consider := func(t *Task, at time.Time) { task, next = t, earliest(next, at) }
	task, s.urgent = s.urgent, nil
	if task == nil && s.HasSpool() {
		consider(s.watcher.next(!s.stopping, now))
	}
	if task == nil && !s.stopping {
		consider(s.pager.next(now))
	}
	if task == nil && !s.stopping {
		consider(s.packer.next(backlog, now))
	}
	if task == nil {
		task = s.rejecter.next()
	}
	if task == nil && s.HasSpool() && !s.stopping {
		consider(s.census.next(now))
	}
	s.busy = task != nil
	return task, next
}

// Finish takes note of what a task has done.
func (s *Store) Finish(t *Task, now time.Time) {
	s.busy = false
	t.finish(now)
	s.Trim() // before any of it is sent: the limit may be smaller than it was
}

// Busy reports whether a task has been handed out and not finished.
func (s *Store) Busy() bool { return s.busy }

// Writing reports whether tasks are still at work on what a sync should cover:
// entries that are only in memory, and rejected data.
func (s *Store) Writing() bool {
	return s.HasSpool() && s.busy && (s.memory.pending.Len() > 0 || s.rejecter.unfinished > 0)
}

// Hurry makes the tasks that wait to be tried again due now.
func (s *Store) Hurry() { s.packer.notBefore, s.pager.notBefore = time.Time{}, time.Time{} }

// Stop leaves only the tasks that must be done before closing: setting rejected
// data aside, and making sure that the spool's files are still there.
func (s *Store) Stop() { s.stopping, s.watcher.due = true, time.Time{} }

// SetNote replaces the spool's note, and the absorbed ones, with what content
// returns when it is called in the background. The store must have a spool.
func (s *Store) SetNote(content func() []byte, absorbed ...Note) {
	s.spool.SetNote(content, absorbed...)
}

// LastID returns the ID of the newest batch there has been.
func (s *Store) LastID() uint64 { return s.lastID }

// Horizon returns an ID up to which every waiting batch has an entry, or shares
// the ID with one that is about to. It is the highest possible if all have.
func (s *Store) Horizon() uint64 { return s.disk.horizon() }

// Oldest returns when the oldest waiting batch was taken, or zero if none waits.
func (s *Store) Oldest() (born time.Time) {
	for _, entries := range []byAge{s.memory.counted, s.memory.exempt, s.disk.entries} {
		if len(entries) > 0 {
			born = earliest(born, entries[0].Born)
		}
	}
	if len(s.disk.cold) > 0 {
		born = earliest(born, s.disk.cold[0].coldSummary.Oldest)
	}
	return born
}

// Used returns the bytes that count toward each limit.
func (s *Store) Used() (memory, disk int64) { return s.memory.used, s.disk.used }

// HasRoom reports whether a batch may be taken, beside promised bytes that are still
// to be written. It counts both as if they did not compress. An empty spool has room
// for anything, since only writing the batch shows whether it is too large.
func (s *Store) HasRoom(promised int64, size int) bool {
	used := s.disk.used + promised
	return !s.cfg.NeverEvict || used == 0 || used+int64(size) <= s.disk.limit
}

// Limits returns the limits of memory and of the disk. The latter is zero without a
// spool, and in a shared one is what the other processes leave to this one.
func (s *Store) Limits() (memory, disk int64) {
	if s.HasSpool() {
		disk = s.disk.allowed
	}
	return s.cfg.QueueBytes, disk
}

// Describe returns the state of the place where new data waits, and how much more
// that can bear.
func (s *Store) Describe() (telemetry.Queue, forecast.Limits) {
	if s.Durable() {
		return telemetry.Queue{Bytes: s.disk.used, Capacity: s.disk.allowed, OnDisk: true, RefusesWhenFull: s.cfg.NeverEvict, Oldest: s.Oldest()},
			forecast.Limits{FreeBytes: s.disk.likelyFree(), CostPerByte: s.disk.ratio.value(), MaxAge: s.cfg.MaxAge}
	}
	return telemetry.Queue{Bytes: s.memory.used, Capacity: s.memory.limit, Oldest: s.Oldest()},
		forecast.Limits{FreeBytes: s.memory.limit - s.memory.used, CostPerByte: s.memory.ratio.value(), MaxAge: s.cfg.MaxAge}
}

// Rejected returns what is set aside, as of a few seconds ago.
func (s *Store) Rejected() telemetry.SetAside { return s.census.describe() }

// HasSpool reports whether entries can be written to disk. It is safe for
// concurrent use.
func (s *Store) HasSpool() bool { return s.spool != nil }

// Durable reports whether all that counts toward a limit is on disk.
func (s *Store) Durable() bool { return s.HasSpool() && s.memory.used == 0 }
