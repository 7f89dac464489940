package journal

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// A journal's files have the name of its run, a dot, and then one of these.
const (
	logFormat  = "%010d.j1" // with the generation
	tempName   = "tmp"
	outputName = "crash"
	lockName   = "lock"
)

var errDeleted = errors.New("the journal was deleted")

// A file is a journal's log on disk, with its lock and its crash output. But for
// wantsOutput, it is for one goroutine at a time.
type file struct {
	dir  string
	run  string
	salt salt
	disk spool.Disk
	// wantsOutput says that the runtime's crash output is to be kept, and hasOutput that it is.
	wantsOutput atomic.Bool
	hasOutput   bool

	lock       *spool.Lock // nil while it is not held
	generation int
	// logs are the paths of those that may exist, from the oldest.
	logs []string
	// size is zero while there is no log to append to.
	size int64
}

func newFile(dir string, disk spool.Disk) *file {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	run := hex.EncodeToString(random[:])
	if disk == nil {
		disk = new(keptOpen)
	}
	return &file{dir: dir, run: run, salt: saltOf(run), disk: disk}
}

func (f *file) path(name string) string { return filepath.Join(f.dir, f.run+"."+name) }

func (f *file) logPath() string { return f.path(fmt.Sprintf(logFormat, f.generation)) }

func (f *file) append(data []byte) error {
	if f.lock.Lost() {
		return errDeleted
	}
	err := f.disk.WriteAt(f.logPath(), data, f.size)
	f.size += int64(len(data))
	return err
}

// replace begins the next generation with data. The old one is removed even if that fails,
// since it may hold snapshots of spans that are about to be sent.
//
// A rename over the old file would be as safe, but makes ext4 write the data out.
func (f *file) replace(data []byte) error {
	temp := f.path(tempName)
	f.generation, f.size = f.generation+1, 0
	err := f.prepare()
	if err == nil && len(f.logs) > 1 {
		err = f.removeLogs(1) // or a disk that removes nothing would be filled
	}
	if err == nil {
		err = f.disk.Create(temp, data)
	}
	if err == nil {
		f.logs, err = append(f.logs, f.logPath()), f.disk.Rename(temp, f.logPath())
	}
	if err != nil {
		_ = f.disk.Remove(temp) // or it is overwritten
		_ = f.removeLogs(0)
		return err
	}
	f.size = int64(len(data))
	return f.removeLogs(1)
}

// removeLogs removes the oldest logs, and keeps that many.
func (f *file) removeLogs(keep int) error {
	for ; len(f.logs) > keep; f.logs = f.logs[1:] {
		if err := ignoreGone(f.disk.Remove(f.logs[0])); err != nil {
			return err
		}
	}
	return nil
}

// prepare makes sure of the directory, the lock and the crash output.
func (f *file) prepare() (err error) {
	if f.lock != nil && f.lock.Lost() {
		f.stopOutput()
		_ = f.lock.Release() // it guards nothing now
		f.lock = nil
	}
	// Another process may take a new lock for a moment, to see whether its holder has ended.
	for tries := 1; f.lock == nil; tries++ {
		if err = os.MkdirAll(f.dir, 0o700); err == nil {
			f.lock, err = spool.TryLock(f.dir, f.run)
		}
		if errors.Is(err, spool.ErrLocked) && tries < 10 {
			time.Sleep(time.Millisecond)
		} else if err != nil {
			return err
		}
	}
	if !f.wantsOutput.Load() {
		f.stopOutput()
	} else if !f.hasOutput {
		err = f.startOutput()
	}
	return err
}

// outputOwner is the file that has the process's one crash output, or nil.
var outputOwner atomic.Pointer[file]

func (f *file) startOutput() error {
	output, err := os.OpenFile(f.path(outputName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close() // the runtime has its own descriptor
	if err = debug.SetCrashOutput(output, debug.CrashOptions{}); err == nil {
		f.hasOutput = true
		outputOwner.Store(f)
	}
	return err
}

func (f *file) stopOutput() {
	if outputOwner.CompareAndSwap(f, nil) {
		_ = debug.SetCrashOutput(nil, debug.CrashOptions{}) // which fails only for a file
	}
	if f.hasOutput {
		f.hasOutput = false
		_ = f.disk.Remove(f.path(outputName)) // or the next start does
	}
}

// remove deletes the journal's files. What it cannot, the next start recovers.
func (f *file) remove() {
	f.stopOutput()
	if f.lock != nil {
		_ = f.removeLogs(0)
		_ = f.lock.Release()
		f.lock = nil
	}
}

// keptOpen is the real disk, with the log kept open. A program that has run out of
// descriptors is likely to crash soon, and can still append.
type keptOpen struct {
	spool.OS
	open *os.File // nil if there is none
}

func (d *keptOpen) Rename(from, to string) (err error) {
	d.close()
	if err = d.OS.Rename(from, to); err == nil {
		d.open, err = os.OpenFile(to, os.O_WRONLY, 0)
	}
	return err
}

// WriteAt is only for the file that was renamed last.
func (d *keptOpen) WriteAt(path string, data []byte, offset int64) error {
	if _, err := os.Stat(path); err != nil { // a write to a deleted file would vanish
		return err
	}
	_, err := d.open.WriteAt(data, offset)
	return err
}

func (d *keptOpen) Remove(path string) error {
	if d.open != nil && d.open.Name() == path {
		d.close()
	}
	return d.OS.Remove(path)
}

// Create closes the log first, so that its descriptor is free for the next.
func (d *keptOpen) Create(path string, data []byte) error {
	d.close()
	return d.OS.Create(path, data)
}

func (d *keptOpen) close() {
	if d.open != nil {
		_ = d.open.Close() // a failure would only repeat that of a write
		d.open = nil
	}
}

func ignoreGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
