package spool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// syncDelay leaves the disk half of the second within which data is synced. What is
// delivered sooner is deleted without ever being synced.
const syncDelay = 500 * time.Millisecond

// A syncer makes changes durable soon after they are made, without making the
// writers wait. It is safe for concurrent use.
type syncer struct {
	*worker.Job
	disk Disk

	mu sync.Mutex
	// files and dirs are the paths that need a sync.
	files, dirs map[string]bool
}

func newSyncer(disk Disk, warn func(error)) *syncer {
	s := &syncer{disk: disk, files: map[string]bool{}, dirs: map[string]bool{}}
	s.Job = worker.NewJob(s.sync, warn)
	return s
}

// contentChanged has a file synced.
func (s *syncer) contentChanged(path string) { s.add(&s.files, path) }

// nameChanged has the parent synced of a path that was created or renamed.
func (s *syncer) nameChanged(path string) { s.add(&s.dirs, filepath.Dir(path)) }

// removed is nameChanged for a file that is gone, and so needs no sync of its own.
func (s *syncer) removed(path string) {
	s.mu.Lock()
	delete(s.files, path)
	s.mu.Unlock()
	s.nameChanged(path)
}

func (s *syncer) add(set *map[string]bool, path string) {
	s.mu.Lock()
	(*set)[path] = true
	s.mu.Unlock()
	s.PostAfter(syncDelay)
}

// sync makes every change so far durable. What fails is tried again.
func (s *syncer) sync() error {
	s.mu.Lock()
	files, dirs := s.files, s.dirs
	s.files, s.dirs = map[string]bool{}, map[string]bool{}
	s.mu.Unlock()

	var failure error
	for path := range files {
		if err := ignore(s.disk.Sync(path), fs.ErrNotExist); err != nil {
			failure = err
			s.add(&s.files, path)
		}
	}
	for path := range dirs {
		// The spool may have been made in a directory that cannot be read.
		if err := s.disk.SyncDir(path); ignore(err, fs.ErrNotExist) != nil && !errors.Is(err, fs.ErrPermission) {
			failure = err
			s.add(&s.dirs, path)
		}
	}
	if failure != nil {
		return fmt.Errorf("the spool cannot be synced, and may not survive a power failure: %w", failure)
	}
	return nil
}

// close syncs for the last time.
func (s *syncer) close() error { return s.Close(context.Background(), s.sync) }
