package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"
)

const (
	// syncDelay leaves the disk half of the second within which data is synced.
	// What is delivered sooner is deleted without ever being synced.
	syncDelay = 500 * time.Millisecond
	// retryDelay is the wait after the disk has failed some background work.
	retryDelay = time.Second
)

// A syncer makes changes durable soon after they are made, without making the
// writers wait. It is safe for concurrent use.
type syncer struct {
	disk  Disk
	chore chore
	// syncing is held for the length of a sync, so that one which finds nothing
	// left to do has still waited for the one that took its files.
	syncing sync.Mutex

	mu          sync.Mutex
	files, dirs map[string]struct{}
}

func newSyncer(disk Disk, warn func(error)) *syncer {
	s := &syncer{disk: disk, files: map[string]struct{}{}, dirs: map[string]struct{}{}}
	s.chore.run = func() {
		if err := s.sync(); err != nil {
			warn(err)
		}
	}
	return s
}

// written notes that a file's content has changed.
func (s *syncer) written(path string) { s.note(&s.files, path) }

// named notes that a file or directory was created, renamed or removed.
func (s *syncer) named(path string) { s.note(&s.dirs, filepath.Dir(path)) }

// removed notes that a file is gone, and needs no sync any more.
func (s *syncer) removed(path string) {
	s.mu.Lock()
	delete(s.files, path)
	s.mu.Unlock()
	s.named(path)
}

func (s *syncer) note(set *map[string]struct{}, path string) {
	s.mu.Lock()
	(*set)[path] = struct{}{}
	s.mu.Unlock()
	s.chore.within(syncDelay)
}

// sync makes every change noted so far durable. What fails is tried again.
func (s *syncer) sync() error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.mu.Lock()
	files, dirs := s.files, s.dirs
	s.files, s.dirs = map[string]struct{}{}, map[string]struct{}{}
	s.mu.Unlock()

	var failure error
	for path := range files {
		if err := ignore(s.disk.Sync(path), fs.ErrNotExist); err != nil {
			failure = err
			s.written(path)
		}
	}
	for path := range dirs {
		// The spool may have been made in a directory that cannot be read.
		if err := s.disk.SyncDir(path); ignore(err, fs.ErrNotExist) != nil && !errors.Is(err, fs.ErrPermission) {
			failure = err
			s.note(&s.dirs, path)
		}
	}
	if failure != nil {
		return fmt.Errorf("the spool cannot be synced, and may not survive a power failure: %w", failure)
	}
	return nil
}

// close syncs for the last time.
func (s *syncer) close() error {
	s.chore.stop()
	return s.sync()
}
