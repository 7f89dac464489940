package spool

import (
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"
)

// A Disk makes every change to a spool's files but its locks, and opens its segments. Tests
// put themselves in between, to delay or fail a call, or to cut the power after it.
//
// No file stays open between changes. So a spool costs one descriptor, and a
// write to a file that somebody has deleted fails instead of vanishing.
type Disk interface {
	// Open opens a file for reading.
	Open(path string) (*os.File, error)
	// Create makes a file that holds data, in place of any that is there.
	Create(path string, data []byte) error
	// WriteAt writes to a file that exists.
	WriteAt(path string, data []byte, offset int64) error
	Truncate(path string, size int64) error
	Rename(from, to string) error
	Remove(path string) error
	// Sync makes a file's content durable, and SyncDir a directory's names.
	Sync(path string) error
	SyncDir(path string) error
}

// OS is the real disk.
type OS struct{}

// Open implements Disk.
func (OS) Open(path string) (*os.File, error) { return os.Open(path) }

// Create implements Disk.
func (OS) Create(path string, data []byte) error { return os.WriteFile(path, data, 0o600) }

// WriteAt implements Disk.
func (OS) WriteAt(path string, data []byte, offset int64) error {
	return withFile(path, os.O_WRONLY, func(f *os.File) error {
		_, err := f.WriteAt(data, offset)
		return err
	})
}

// Truncate implements Disk.
func (OS) Truncate(path string, size int64) error { return os.Truncate(path, size) }

// Rename implements Disk.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements Disk.
func (OS) Remove(path string) error { return os.Remove(path) }

// Sync implements Disk.
func (OS) Sync(path string) error { return withFile(path, os.O_WRONLY, (*os.File).Sync) }

// SyncDir implements Disk. Windows and some file systems have no such thing.
func (OS) SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	return ignore(ignore(withFile(path, os.O_RDONLY, (*os.File).Sync), syscall.EINVAL), errors.ErrUnsupported)
}

func withFile(path string, flag int, use func(*os.File) error) error {
	f, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

func readAtMost(path string, limit int64) (content []byte, err error) {
	err = withFile(path, os.O_RDONLY, func(f *os.File) error {
		content, err = io.ReadAll(io.LimitReader(f, limit))
		return err
	})
	return content, err
}

const blockSize = 4096

// Blocks returns the space that a file of that size takes. Counting whole
// blocks also bounds the number of files.
func Blocks(size int64) int64 { return (size + blockSize - 1) / blockSize * blockSize }
