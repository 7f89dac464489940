package spool

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// syncDelay leaves the disk half of the second within which data is synced. What is
// delivered sooner is deleted without ever being synced.
const syncDelay = 500 * time.Millisecond

// syncPatience is how long a sync in the background may take before that is reported.
const syncPatience = 10 * time.Second

var errDiscarded = errors.New("an earlier sync failed, and the system no longer has what was written")

// An extent is bytes that were written to a file one after another, and are not synced.
type extent struct {
	offset, length int64
	sum            uint32
	// failed says that a sync of them has. Linux then takes their pages for clean, so the
	// next sync would succeed without writing them.
	failed bool
}

// A syncer makes changes durable soon after they are made, without making the
// writers wait. It is safe for concurrent use.
type syncer struct {
	*worker.Job
	disk Disk
	// replacing keeps a file from being replaced while its old bytes are written again.
	replacing sync.Mutex

	mu sync.Mutex
	// files and dirs are the paths that need a sync.
	files map[string][]extent
	dirs  map[string]bool
}

func newSyncer(disk Disk, warn func(error)) *syncer {
	s := &syncer{disk: disk, files: map[string][]extent{}, dirs: map[string]bool{}}
	s.Job = worker.NewJob(s.sync, warn)
	return s
}

// wrote has a file synced, into which data was written at offset.
func (s *syncer) wrote(path string, data []byte, offset int64) {
	s.change(func() {
		extents := s.files[path]
		if n := len(extents); n == 0 || extents[n-1].failed || extents[n-1].offset+extents[n-1].length != offset {
			extents = append(extents, extent{offset: offset})
		}
		last := &extents[len(extents)-1]
		last.length, last.sum = last.length+int64(len(data)), crc32.Update(last.sum, castagnoli, data)
		s.files[path] = extents
	})
}

// nameChanged has the parent synced of a path that was created, renamed to or removed.
// Nothing that was written to that path before needs a sync any more.
func (s *syncer) nameChanged(path string) {
	s.change(func() {
		delete(s.files, path)
		s.dirs[filepath.Dir(path)] = true
	})
}

func (s *syncer) change(f func()) {
	s.mu.Lock()
	f()
	s.mu.Unlock()
	s.PostAfter(syncDelay)
}

// sync makes every change so far durable. What fails is tried again.
func (s *syncer) sync() error {
	s.mu.Lock()
	files, dirs := s.files, s.dirs
	s.files, s.dirs = map[string][]extent{}, map[string]bool{}
	s.mu.Unlock()

	var failure error
	for path, extents := range files {
		// Writing much again for a disk that still fails would only add to its load.
		if failure == nil || !extents[0].failed {
			err := ignore(s.syncFile(path, extents), fs.ErrNotExist)
			if err == nil {
				continue
			}
			failure = err
		}
		for i := range extents {
			extents[i].failed = true
		}
		s.change(func() { s.files[path] = append(extents, s.files[path]...) })
	}
	for path := range dirs {
		// The spool may have been made in a directory that cannot be read.
		if err := s.disk.SyncDir(path); ignore(err, fs.ErrNotExist) != nil && !errors.Is(err, fs.ErrPermission) {
			failure = err
			s.change(func() { s.dirs[path] = true })
		}
	}
	if failure != nil {
		return fmt.Errorf("the spool cannot be synced, and may not survive a power failure: %w", failure)
	}
	return nil
}

// syncFile syncs a file. After a failure it first writes the extents again: all of them,
// since the failed sync may have covered what was written while it ran.
func (s *syncer) syncFile(path string, extents []extent) (err error) {
	if extents[0].failed {
		for _, e := range extents {
			err = errors.Join(err, s.rewrite(path, e))
		}
	}
	return errors.Join(err, s.disk.Sync(path))
}

// rewrite writes an extent again, if the system still has its bytes. If not, the error
// stays until the file is gone.
func (s *syncer) rewrite(path string, e extent) error {
	s.replacing.Lock()
	defer s.replacing.Unlock()
	data := make([]byte, e.length)
	err := withFile(path, os.O_RDONLY, func(f *os.File) error {
		_, err := f.ReadAt(data, e.offset)
		return ignore(err, io.EOF)
	})
	if err != nil {
		return err
	}
	if crc32.Checksum(data, castagnoli) != e.sum {
		return fmt.Errorf("%s: %w", path, errDiscarded)
	}
	return s.disk.WriteAt(path, data, e.offset)
}

// close syncs for the last time.
func (s *syncer) close() error { return s.Close(context.Background(), s.sync) }
