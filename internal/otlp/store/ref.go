package store

import (
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// ErrUnreadable means that trying to read an entry again will not help.
var ErrUnreadable = spool.ErrUnreadable

// A Ref gives one goroutine the bytes of a pinned entry. Its methods compress
// and wait for the disk, and share no state with the store, so they are
// called without the lock.
type Ref struct {
	entry *Entry
	spool *spool.Spool
	codec *spool.Codec

	batch      spool.Batch
	raw        []byte
	compressed pieces
	record     *spool.Record
}

// Read returns the entry's bytes, which must not be changed.
func (r *Ref) Read() ([]byte, error) {
	switch {
	case r.raw != nil:
		return r.raw, nil
	case r.compressed != nil:
		return r.codec.Decompress(r.compressed.join(), r.batch.Size)
	}
	data, _, err := r.record.Read(r.codec)
	return data, err
}

func (r *Ref) onlyOnDisk() bool { return r.raw == nil && r.compressed == nil }

// Compress compresses an entry that is in memory.
func (r *Ref) Compress() {
	if r.compressed == nil && r.record == nil {
		r.compressed = split(r.codec.Compress(r.raw))
	}
}

// Delivered tells the spool that the items from lo up to hi need no sending again.
// Entries.Settle would too, but later. Doing it here, followed by
// Files.SaveProgress, means that a crash repeats only the requests in flight.
func (r *Ref) Delivered(lo, hi int) {
	if r.record != nil {
		r.spool.Finish(r.record, spool.Range{Lo: lo, Hi: hi})
	}
}
