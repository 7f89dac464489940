package store

import (
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// ErrUnreadable means that trying to read an entry again will not help.
var ErrUnreadable = spool.ErrUnreadable

// A Ref gives one goroutine the bytes of a pinned entry. Its methods compress
// and wait for the disk, and touch nothing that the Store does, so they are
// called without the lock that guards it.
type Ref struct {
	entry *Entry
	spool *spool.Spool
	codec *spool.Codec

	batch  spool.Batch
	raw    []byte
	packed pieces
	record *spool.Record
	// neededAside says that an earlier part of it is still to be set aside.
	neededAside bool
}

// Read returns the entry's bytes, which must not be changed.
func (r *Ref) Read() ([]byte, error) {
	switch {
	case r.raw != nil:
		return r.raw, nil
	case r.packed != nil:
		return r.codec.Decompress(r.packed.join(), r.batch.Size)
	}
	data, _, err := r.record.Read(r.codec)
	return data, err
}

// Pack compresses an entry that is in memory.
func (r *Ref) Pack() {
	if r.packed == nil && r.record == nil {
		r.packed = split(r.codec.Compress(r.raw))
	}
}

// Write puts the entry in the spool, which the store must have. If that fails,
// the entry stays in memory, compressed.
func (r *Ref) Write() (err error) {
	r.Pack()
	if r.record == nil {
		r.record, err = r.spool.Append(r.batch, nil, r.packed.join())
	}
	return err
}

// Delivered tells the spool that the items from lo up to hi need no sending again.
// Store.Settle would too, but later. Doing it here, followed by
// Syncer.SaveProgress, means that a crash repeats only the requests in flight.
func (r *Ref) Delivered(lo, hi int) {
	if r.record != nil && !r.neededAside { // or the file could go before the rejected part is copied
		r.spool.Finish(r.record, spool.Range{Lo: lo, Hi: hi})
	}
}
