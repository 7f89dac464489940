package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
)

// ErrLocked means that another exporter has the directory.
var ErrLocked = errors.New("the spool is in use by another exporter or process")

var errClosed = errors.New("the spool is closed")

// A fileLock is a held lock on a part. The system lets go of it when its
// process ends, however that happens.
type fileLock struct {
	flock *flock.Flock
	info  fs.FileInfo
	part  part
}

// tryLock returns ErrLocked if somebody else has the part. It never waits.
func tryLock(dir string, p part) (*fileLock, error) {
	l := &fileLock{flock: flock.New(filepath.Join(dir, p.lockName()), flock.SetPermissions(0o600)), part: p}
	locked, err := l.flock.TryLock()
	if locked {
		l.info, err = l.flock.Stat()
	}
	// The last holder may have removed the file after it was opened here.
	if err == nil && (!locked || l.lost()) {
		err = fmt.Errorf("%s: %w", dir, ErrLocked)
	}
	if err != nil {
		return nil, errors.Join(err, l.flock.Close())
	}
	return l, nil
}

// lost reports whether the locked file is no longer the one that others try.
func (l *fileLock) lost() bool {
	info, err := os.Stat(l.flock.Path())
	if err != nil {
		return isGone(err)
	}
	return !os.SameFile(info, l.info)
}

// release also removes the file of a shared part, whose name is never used
// again. One that stays is harmless, and the next scan removes it.
func (l *fileLock) release() error {
	// Unix needs the file to be removed while it is locked, and Windows after.
	remains := l.part != "" && os.Remove(l.flock.Path()) != nil
	err := l.flock.Close()
	if remains {
		_ = os.Remove(l.flock.Path())
	}
	return err
}

// An ownLock keeps a process's own part locked, even if its directory is deleted.
// It is safe for concurrent use.
type ownLock struct {
	dir *directory
	// onLoss is called when the lock's file has gone.
	onLoss func()

	mu     sync.Mutex
	lock   *fileLock // nil while it is not held
	closed bool
}

// hold makes sure that the directory exists and that the part is locked.
func (l *ownLock) hold() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return errClosed
	}
	if l.lock != nil {
		if !l.lock.lost() {
			return nil
		}
		_ = l.lock.flock.Close() // it guards nothing now
		l.lock = nil
		l.onLoss()
	}
	if err = l.dir.create(); err == nil {
		l.lock, err = tryLock(l.dir.path, l.dir.part)
	}
	return err
}

func (l *ownLock) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.lock == nil {
		return nil
	}
	return l.lock.release()
}

// A Lock is held on the file NAME.lock, for files that are kept beside a spool.
type Lock struct{ held *fileLock }

// TryLock returns ErrLocked if somebody else has the lock. It never waits.
func TryLock(dir, name string) (*Lock, error) {
	held, err := tryLock(dir, part(name))
	if err != nil {
		return nil, err
	}
	return &Lock{held}, nil
}

// Lost reports whether the lock's file has been deleted.
func (l *Lock) Lost() bool { return l.held.lost() }

// Release lets go of the lock, and removes its file.
func (l *Lock) Release() error { return l.held.release() }

// IsLocked reports whether somebody has the lock that TryLock would take. It creates and
// removes no file.
func IsLocked(dir, name string) bool {
	probe := flock.New(filepath.Join(dir, part(name).lockName()), flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	got, err := probe.TryRLock()
	return !got && err == nil
}
