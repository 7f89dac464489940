package store

import (
	"errors"

	"github.com/holdfast/holdfast/transport/otlp/internal/spool"
)

// ErrUnreadable means that trying to read an entry again will not help.
var ErrUnreadable = spool.ErrUnreadable

// A Ref gives one goroutine the bytes of a pinned entry. Its methods may wait
// for the disk, and touch nothing that the Store does, so they are called
// without the lock that guards it.
type Ref struct {
	entry *Entry
	spool *spool.Dir
	file  spool.File
	data  []byte
	// moved says that onDisk has changed since the pin.
	onDisk, moved bool
}

// Read returns the entry's bytes, which must not be changed.
func (r *Ref) Read() ([]byte, error) {
	if r.data != nil {
		return r.data, nil
	}
	data, err := r.spool.Read(r.file)
	if errors.Is(err, ErrUnreadable) {
		r.onDisk, r.moved = false, true // the file is left for a person to look at
	}
	return data, err
}

// Write puts the entry in the spool, which the store must have.
func (r *Ref) Write() error {
	err := r.spool.Write(r.file, r.data)
	if err == nil {
		r.onDisk, r.moved = true, true
	}
	return err
}

// Erase deletes the file of an entry that is about to be removed. Remove would
// do that in the background; doing it here means that a crash repeats only the
// requests in flight. If it fails, Remove tries again and reports.
func (r *Ref) Erase() {
	if r.onDisk && r.spool.Remove(r.file) == nil {
		r.onDisk, r.moved = false, true
	}
}
