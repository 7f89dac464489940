package store

import (
	"context"
	"errors"
	"sync/atomic"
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
	warn       func(error)

	// syncs runs what a caller may have to stop waiting for.
	syncs worker.Worker
	// saves is the same for progress, which must not wait behind a sync.
	// overdue counts the saves that were given up on and have not ended.
	saves   worker.Worker
	overdue atomic.Int32
}

// Commit waits until what has been written is synced, if the settings ask for
// that.
func (s *Syncer) Commit() error {
	if !s.syncWrites {
		return nil
	}
	return s.spool.Sync()
}

// SaveProgress waits until what Ref.Delivered was told survives the process. A
// disk that hangs is waited for only once, and the spool catches up by itself
// when it is back.
func (s *Syncer) SaveProgress() {
	if s.spool == nil || s.overdue.Load() > 0 {
		return
	}
	done := make(chan struct{})
	s.saves.Post(func() {
		s.spool.Save()
		close(done)
	})
	select {
	case <-done:
	case <-time.After(worker.Grace):
		s.overdue.Add(1)
		s.saves.Post(func() { s.overdue.Add(-1) })
		s.warn(errors.New("the disk is slow to save the spool's progress, so a restart may send some data again"))
	}
}

// Sync waits until the spool is up to date and would survive a power failure.
// It first runs the writes, which may go on after it has given up on the disk.
func (s *Syncer) Sync(ctx context.Context, writes ...func()) error {
	return s.await(ctx, func() error {
		for _, write := range writes {
			write()
		}
		s.spool.Save()
		return s.spool.Sync()
	})
}

// Close is Sync, and then releases the spool.
func (s *Syncer) Close(ctx context.Context) error { return s.await(ctx, s.spool.Close) }

// await runs work on the spool, if there is one. It gives the disk a grace
// period even if ctx has ended, as it has when a flush used up its time.
func (s *Syncer) await(ctx context.Context, work func() error) error {
	if s.spool == nil {
		return nil
	}
	done := make(chan error, 1)
	if s.syncs.Overloaded() || !s.syncs.Post(func() { done <- work() }) {
		return errDiskHangs
	}
	ctx, cancel := context.WithTimeout(ctx, diskPatience)
	defer cancel()
	select {
	case err := <-done:
		return err
	case <-time.After(worker.Grace):
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errDiskHangs
	}
}
