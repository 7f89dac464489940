package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// diskPatience bounds the wait for a disk that hangs, where no context does.
const diskPatience = 10 * time.Second

var errDiskHangs = errors.New("the disk did not sync the spool in time")

// Files is the user's access to the spool. It is safe for concurrent use. Its methods
// wait for the disk, except where they say not, and so are called without the lock.
type Files struct {
	spool      *spool.Spool // nil if there is none
	reader     *reader
	writer     *writer
	syncWrites bool
}

// HasSpool reports whether entries can be written to disk. It does no I/O.
func (f *Files) HasSpool() bool { return f.spool != nil }

// SetNote is that of the spool, which the store must have. It does no I/O.
func (f *Files) SetNote(content func() []byte, merged ...Note) { f.spool.SetNote(content, merged...) }

// Write puts an entry in the spool, which the store must have. If that fails, the entry
// stays in memory, compressed. It fails with ErrSlowDisk once it, or the write before it,
// has taken that long. The entry then moves to the disk if its write still ends well.
func (f *Files) Write(r *Ref, patience time.Duration) error { return f.writer.writeWithin(patience, r) }

// Read is Ref.Read, but fails with ErrSlowDisk if the disk takes too long. The next Read of
// that entry then gets the result, once there is one.
func (f *Files) Read(r *Ref) ([]byte, error) {
	if r.onlyOnDisk() {
		return f.reader.read(r.record)
	}
	return r.Read()
}

// Readable reports whether e is in memory, or no read hangs. It does no I/O, and is called
// under the lock.
func (f *Files) Readable(e *Entry) bool {
	return !f.reader.hangs() || e.raw != nil || e.compressed != nil
}

// Hangs reports whether a read or a write has been going on for too long. It does no I/O.
func (f *Files) Hangs() bool { return f.reader.hangs() || f.writer.hangs() }

// Commit waits briefly until what has been written is synced, if the settings ask for
// that.
func (f *Files) Commit() error {
	if !f.syncWrites {
		return nil
	}
	if err := f.spool.TrySync(); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return ErrSlowDisk
}

// SaveProgress waits briefly until what Ref.Delivered was told survives the process.
func (f *Files) SaveProgress() {
	if f.spool != nil {
		f.spool.TrySave()
	}
}

// WriteAll writes each of refs, until one fails or the disk seems to hang.
func (f *Files) WriteAll(ctx context.Context, refs []Ref) {
	for i := range refs {
		refs[i].Compress()
	}
	_ = f.await(ctx, diskPatience-f.writer.busyFor(), func(ctx context.Context) (err error) { // the entries show what was written
		for i := 0; i < len(refs) && err == nil; i++ {
			err = f.writer.write(ctx, &refs[i])
		}
		return err
	})
}

// Sync waits until the spool is up to date and would survive a power failure.
func (f *Files) Sync(ctx context.Context) error {
	return f.await(ctx, f.patienceLeft(), func(ctx context.Context) error { return cmp.Or(f.spool.Save(ctx), f.spool.Sync(ctx)) })
}

// Close is Sync, and then releases the spool. It always gives the disk a moment, since
// progress may be saved though a sync hangs.
func (f *Files) Close(ctx context.Context) error {
	return f.await(ctx, max(f.patienceLeft(), worker.Grace), f.writer.close)
}

// patienceLeft returns what work in progress has left of diskPatience. So a disk that
// hangs delays only the flushes that come in its first moments.
func (f *Files) patienceLeft() time.Duration {
	if f.spool == nil {
		return 0
	}
	return diskPatience - max(f.writer.busyFor(), f.spool.BusyFor())
}

// await runs work if there is a spool. Its context ends with ctx, or after patience. But
// ctx does not end it within a grace period, since a flush may have used up its time.
func (f *Files) await(ctx context.Context, patience time.Duration, work func(context.Context) error) error {
	if f.spool == nil {
		return nil
	}
	limit, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	grace, cancelGrace := context.WithTimeout(limit, worker.Grace)
	defer cancelGrace()
	defer context.AfterFunc(ctx, func() {
		<-grace.Done()
		cancel()
	})()
	err := work(limit)
	if err != nil && errors.Is(err, limit.Err()) {
		return errDiskHangs
	}
	return err
}
