// Package store keeps the bytes of waiting batches, in memory or in a spool on
// disk, and says which must go when a limit on size or age is passed. It knows
// nothing of backends, or of what the bytes mean.
//
// A batch's [Entry] goes through [Entries]: Add, then Keep if it has to wait, Settle
// as its items are delivered or lost, and Remove. Meanwhile its bytes may be compressed
// and written to the spool. That, and reading them, is done without the lock, with
// the [Ref] that Pin returns.
//
// In a long backlog only the oldest and newest batches have entries. The others are
// unloaded: the store knows only which items of which segment they are.
package store

import (
	"cmp"
	"time"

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
	// Shared lets other processes use SpoolDir too, and Identity says whose data
	// this one may adopt.
	Shared   bool
	Identity spool.Identity
	// Target is the backend that has the mark of Identity.
	Target telemetry.Target
	// NeverEvict leaves it to the caller of Usage.HasRoom to keep the spool within its limit.
	// Stranded data then stays too, until it expires.
	NeverEvict bool
	// SyncWrites makes Files.Commit wait for the disk.
	SyncWrites bool
	// AnyOrder says that entries may be sent ahead of older ones. They then stay in memory
	// while a read hangs, since on disk they would have to wait for it.
	AnyOrder bool
	// RejectedBytes is the room for rejected data. With none, it is not kept.
	RejectedBytes int64
	// Tally follows the rejected data, for a caller that does so beyond the store's life. It
	// may be nil.
	Tally *spool.Tally
	// Signal knows a request's items. Slice cuts out those from lo up to hi.
	Signal interface {
		Slice(request []byte, lo, hi int) []byte
		Count(request []byte) int
	}
	// Disk is the real one if it is nil.
	Disk spool.Disk
	// Depositor may be nil.
	Depositor Depositor
}

// A Depositor adds segments to the spool's directory, for its next scan to adopt.
type Depositor interface {
	// BeforeScan is called without the lock. The first scan is that of Open.
	BeforeScan(first bool)
}

// A Note is a few bytes that a spool keeps for its user, beside the batches.
type Note = spool.Note

// A Listener is told when batches come or go without the user's asking. It is called
// under the lock.
type Listener interface {
	// Found tells of items that an earlier run or another process has left.
	// Each will be Loaded or Lost.
	Found(items int)
	// FoundNotes tells of their notes, which stay until Files.SetNote replaces them.
	FoundNotes([]Note)
	// Loaded gives a batch in the spool an entry, and Unloaded takes an unpinned
	// one away until its turn comes closer.
	Loaded(*Entry)
	Unloaded(*Entry)
	// Evicted must call Entries.Remove.
	Evicted(e *Entry, cause error)
	// Lost tells of items without an entry, which were taken between two times.
	Lost(items int, from, to time.Time, cause error)
	// LostStranded tells of deleted items that were never this store's to send.
	LostStranded(items int, cause error)
}

// A Store is the parts that its user needs. All but Files are used under the user's
// lock, and neither compress nor wait for the disk.
type Store struct {
	Entries    *Entries
	Usage      *Usage
	Evictor    *Evictor
	Rejects    *Rejects
	Maintainer *Maintainer
	Files      *Files
}

// Open returns a store, and waits for the disk if it has a spool. Call Maintainer.Start
// before the rest.
//
// Background tasks call update, which must run its argument under the lock and then call
// Maintainer.Dispatch. Problems that lose no data go to warn, from any goroutine,
// each with one of a few kinds.
func Open(cfg Config, listener Listener, update func(func(now time.Time)), warn func(kind string, err error)) (Store, error) {
	cfg.Tally = cmp.Or(cfg.Tally, new(spool.Tally))
	var sp *spool.Spool
	var first spool.Scan
	if cfg.SpoolDir != "" {
		if cfg.Depositor != nil {
			cfg.Depositor.BeforeScan(true)
		}
		var err error
		sp, first, err = spool.Open(spool.Config{
			Path: cfg.SpoolDir, Shared: cfg.Shared, Identity: cfg.Identity, Disk: cfg.Disk, Warn: warn,
			SegmentBytes: spool.SegmentBytes(cfg.SpoolBytes), RejectedBytes: cfg.RejectedBytes, Tally: cfg.Tally, CountItems: cfg.Signal.Count,
		})
		if err != nil {
			return Store{}, setting.Invalid(cfg.Option(), err)
		}
	}
	// Each part holds only parts that come before it here.
	codec := new(spool.Codec)
	memory := &memory{limit: cfg.QueueBytes, toDisk: sp != nil}
	disk := newDisk(cfg.SpoolBytes)
	entries := &Entries{memory: memory, disk: disk, spool: sp, codec: codec}
	reader := &reader{codec: codec, warn: warn, late: map[*spool.Record]readResult{}, returned: func() { update(func(time.Time) {}) }}
	writer := &writer{
		spool: sp, warn: warn, paused: func() bool { return cfg.AnyOrder && reader.hangs() },
		late: func(e *Entry, record *spool.Record) { update(func(time.Time) { entries.writtenLate(e, record) }) },
	}
	pager := &pager{disk: disk, entries: entries, spool: sp, listener: listener, warn: warn}
	evictor := &Evictor{cfg: &cfg, memory: memory, disk: disk, entries: entries, pager: pager, listener: listener}
	rejects := &Rejects{cfg: &cfg, spool: sp, codec: codec, entries: entries, warn: warn}
	stranded := &stranded{spool: sp, listener: listener, warn: warn}
	maintainer := &Maintainer{
		scanner:    &scanner{cfg: &cfg, spool: sp, disk: disk, entries: entries, evictor: evictor, stranded: stranded, listener: listener, warn: warn, first: first},
		compressor: &compressor{entries: entries, memory: memory, writer: writer, warn: warn},
		compactor:  &compactor{disk: disk, spool: sp, warn: warn},
		pager:      pager, rejects: rejects, evictor: evictor, update: update,
	}
	return Store{entries, &Usage{&cfg, memory, disk, stranded}, evictor, rejects, maintainer, &Files{sp, reader, writer, cfg.SyncWrites}}, nil
}

// Option names the option that asks for this kind of spool.
func (c Config) Option() string {
	if c.Shared {
		return "WithSharedSpool"
	}
	return "WithSpool"
}
