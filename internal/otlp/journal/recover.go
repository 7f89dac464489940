package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// maxLog is more than a process with a few exporters can write.
const maxLog = 1 << 30

var (
	filePattern   = regexp.MustCompile(`^([0-9a-f]{16})\.(.+)$`)
	logPattern    = regexp.MustCompile(`^\d{10}\.j1$`)
	stagedPattern = regexp.MustCompile(`^(traces|logs)\.(.+)$`)
)

// leftovers are the files of one run. The names are without the run's.
type leftovers struct {
	dir, run string
	// logs are in order of generation. Only the last counts.
	logs []string
	// staged are segments, each after its signal's name and a dot.
	staged []string
	// newer says that some file is of a later release.
	newer bool
}

func (l *leftovers) path(name string) string { return filepath.Join(l.dir, l.run+"."+name) }

// list returns the files of each run in dir.
func list(dir string) (map[string]*leftovers, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	runs := map[string]*leftovers{}
	for _, entry := range entries {
		match := filePattern.FindStringSubmatch(entry.Name())
		if match == nil || !entry.Type().IsRegular() {
			continue
		}
		run, name := match[1], match[2]
		l := cmp.Or(runs[run], &leftovers{dir: dir, run: run})
		switch runs[run] = l; {
		case logPattern.MatchString(name):
			l.logs = append(l.logs, name)
		case stagedPattern.MatchString(name):
			l.staged = append(l.staged, name)
		case name != lockName && name != tempName && name != outputName:
			l.newer = true
		}
	}
	return runs, ignoreGone(err)
}

// Ended yields what each ended process has left in its journal, for the spool with that
// signal's directory. It changes nothing.
func Ended(spoolDir string) iter.Seq2[*Remains, error] {
	return eachEnded(dirOf(spoolDir), func(l *leftovers) (*Remains, error) {
		if len(l.logs) == 0 || spool.IsLocked(l.dir, l.run) {
			return nil, nil
		}
		r, err := l.read()
		return r, ignoreGone(err) // it has been recovered meanwhile
	})
}

// Recover moves what Ended would yield into the signals' directories, where it is adopted
// like any segment of the same process. A nil disk is the real one.
//
// It may be killed at any point. The segments are first written beside the log, and are
// moved once that has been removed. So whoever finds the log discards them and starts
// again, and whoever does not only moves them.
func Recover(spoolDir string, disk spool.Disk) iter.Seq2[*Remains, error] {
	return eachEnded(dirOf(spoolDir), func(l *leftovers) (*Remains, error) {
		lock, err := spool.TryLock(l.dir, l.run)
		if errors.Is(err, spool.ErrLocked) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		defer lock.Release()     //nolint:errcheck // closing the file lets go of the lock whatever it returns
		runs, err := list(l.dir) // again, now that the files cannot change
		if err != nil || runs[l.run] == nil {
			return nil, err
		}
		return runs[l.run].recover(cmp.Or[spool.Disk](disk, spool.OS{}))
	})
}

// eachEnded yields the results of visit, which must pass over a run that has not ended.
func eachEnded(dir string, visit func(*leftovers) (*Remains, error)) iter.Seq2[*Remains, error] {
	return func(yield func(*Remains, error) bool) {
		runs, err := list(dir)
		if err != nil {
			yield(nil, err)
			return
		}
		delete(runs, ownRun(dir))
		for _, run := range slices.Sorted(maps.Keys(runs)) {
			var r *Remains
			var err error
			if l := runs[run]; !l.newer {
				r, err = visit(l)
			} else if !spool.IsLocked(dir, run) {
				err = fmt.Errorf("%s has a newer format, and is left alone", l.path("*"))
			}
			if r != nil && !yield(r, nil) || err != nil && !yield(nil, err) {
				return
			}
		}
	}
}

// recover returns remains if it was the one to remove the log.
func (l *leftovers) recover(disk spool.Disk) (r *Remains, err error) {
	if len(l.logs) > 0 {
		if r, err = l.read(); err == nil {
			err = l.stage(r, disk)
		}
		if err == nil {
			err = l.remove(disk, l.logs...) // the last one last
		}
		if err != nil {
			return nil, errors.Join(err, l.remove(disk, l.staged...))
		}
		_ = disk.SyncDir(l.dir) // or a power failure may repeat the data
	}
	for _, name := range l.staged {
		signal, segment, _ := strings.Cut(name, ".")
		to := filepath.Join(filepath.Dir(l.dir), signal)
		err = errors.Join(err, os.MkdirAll(to, 0o700), disk.Rename(l.path(name), filepath.Join(to, segment)))
	}
	return r, errors.Join(err, l.remove(disk, outputName, tempName))
}

func (l *leftovers) stage(r *Remains, disk spool.Disk) error {
	if err := l.remove(disk, l.staged...); err != nil {
		return err
	}
	l.staged = nil
	for _, d := range r.Deposits {
		for segment, content := range d.Segments() {
			name := d.Signal.Name + "." + segment
			l.staged = append(l.staged, name)
			if err := disk.Create(l.path(name), content); err != nil {
				return err
			}
			if err := disk.Sync(l.path(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *leftovers) remove(disk spool.Disk, names ...string) error {
	for _, name := range names {
		if err := ignoreGone(disk.Remove(l.path(name))); err != nil {
			return err
		}
	}
	return nil
}

func (l *leftovers) read() (*Remains, error) {
	log, died, err := readFile(l.path(l.logs[len(l.logs)-1]), maxLog)
	if err != nil {
		return nil, err
	}
	output, crashed, err := readFile(l.path(outputName), maxOutput)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	st := replay(log, saltOf(l.run))
	if !st.lastWrite.IsZero() {
		died = st.lastWrite
	}
	if len(output) > 0 && crashed.After(died) {
		died = crashed
	}
	return st.remains(l.run, strings.ToValidUTF8(string(output), ""), died), nil
}

// readFile returns the start of a file, and when it was last written.
func readFile(path string, limit int64) (content []byte, written time.Time, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, written, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, written, err
	}
	content = make([]byte, min(info.Size(), limit))
	_, err = io.ReadFull(f, content)
	return content, info.ModTime(), err
}
