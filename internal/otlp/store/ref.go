package store

import (
	"github.com/holdfast/holdfast/internal/otlp/encode"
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

// Recycle offers what Read returned for reuse. Nothing may refer to it.
func (r *Ref) Recycle(data []byte) {
	if r.raw == nil { // or it is the entry's own
		encode.Recycle(data)
	}
}

func (r *Ref) onlyOnDisk() bool { return r.raw == nil && r.compressed == nil }

// Compress compresses an entry that is in memory.
func (r *Ref) Compress() {
	switch {
	case r.compressed != nil, r.record != nil:
	case r.spool != nil: // it is on its way to the disk, and not worth packing tightly
		r.compressed = pieces{r.codec.Compress(r.raw)}
	default:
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
