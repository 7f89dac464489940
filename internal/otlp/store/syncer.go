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

// A Syncer waits for a store's disk, but not for ever. It is safe for concurrent use,
// and is called without the lock that guards the store.
type Syncer struct {
	spool      *spool.Spool // nil if there is none
	syncWrites bool
}

// Commit waits until what has been written is synced, if the settings ask for
// that.
func (s *Syncer) Commit() error {
	if !s.syncWrites {
		return nil
	}
	return s.spool.Sync(context.Background())
}

// SaveProgress waits briefly until what Ref.Delivered was told survives the process.
func (s *Syncer) SaveProgress() {
	if s.spool != nil {
		s.spool.TrySave()
	}
}

// Sync waits until the spool is up to date and would survive a power failure.
// It first runs the writes, which may go on after it has given up on the disk.
func (s *Syncer) Sync(ctx context.Context, writes ...func()) error {
	return s.await(ctx, func(ctx context.Context) error {
		var w worker.Worker
		for _, write := range writes {
			w.Post(write)
		}
		w.CatchUp(ctx)
		return cmp.Or(s.spool.Save(ctx), s.spool.Sync(ctx))
	})
}

// Close is Sync, and then releases the spool.
func (s *Syncer) Close(ctx context.Context) error { return s.await(ctx, s.spool.Close) }

// await runs work if there is a spool. Its context ends with ctx or after diskPatience,
// but lasts a grace period even if ctx has ended, as it has when a flush used up its time.
func (s *Syncer) await(ctx context.Context, work func(context.Context) error) error {
	if s.spool == nil {
		return nil
	}
	limit, cancel := context.WithTimeout(context.Background(), diskPatience)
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
