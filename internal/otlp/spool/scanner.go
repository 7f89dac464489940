package spool

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
)

// A Scan is the result of scanning the directory.
type Scan struct {
	// Segments and Notes now belong to this process.
	Segments []Found
	Notes    []Note
	Ruined   []Ruined
	// Stranded is what ended processes have left, and this one may not adopt.
	Stranded []*Stranded
	// Running is the number of other processes that use a shared spool, Others the
	// number of those that have data, and OtherBytes the space that it takes.
	Running, Others int
	OtherBytes      int64
	// LockLost says that somebody deleted the lock's file, so segments may be missing too.
	LockLost bool
}

// A scanner finds the files that no running process has, and adopts those that its
// identity allows. It is for one goroutine at a time.
type scanner struct {
	dir    *directory
	opener *opener
	// stranded is what the last scan found, so that only files that change are read again.
	stranded map[version]*Stranded
}

// first is the scan of Open, which also tidies the directory.
func (v *scanner) first() (Scan, error) {
	files, err := list(v.dir.path)
	if err != nil {
		return Scan{}, err
	}
	var unknown []string
	for _, f := range files {
		if f.kind == unknownFile {
			unknown = append(unknown, f.Name())
		} else if f.part == v.dir.part && f.kind != lockFile && f.kind != progressFile {
			v.opener.add(f)
		}
	}
	if len(unknown) > 0 {
		v.dir.warn("foreign", fmt.Errorf("the spool holds %d files that are not batches of this release, such as %q; they are left alone", len(unknown), unknown[0]))
	}
	v.removeOrphans(files)
	return v.scan(files), nil
}

// removeOrphans deletes the progress files whose segments are gone.
func (v *scanner) removeOrphans(files []file) {
	orphans := orphansAmong(files)
	if len(orphans) == 0 {
		return
	}
	// A listing can miss a file that another process renames meanwhile.
	again, err := list(v.dir.path)
	for base := range orphansAmong(again) {
		if orphans[base] && err == nil {
			_ = v.dir.remove(filepath.Join(v.dir.path, base+progressSuffix)) // or the next start does
		}
	}
}

// orphansAmong returns the names of the missing segments that have a progress file.
func orphansAmong(files []file) map[string]bool {
	orphans := map[string]bool{}
	for _, f := range files {
		if f.kind == progressFile {
			orphans[f.base] = true
		}
	}
	for _, f := range files {
		if f.holdsBatches() {
			delete(orphans, f.base)
		}
	}
	return orphans
}

// again repeats the scan.
func (v *scanner) again() (Scan, error) {
	files, err := list(v.dir.path)
	if err != nil {
		return Scan{}, err
	}
	return v.scan(files), nil
}

func (v *scanner) scan(files []file) (s Scan) {
	parts := map[part][]file{}
	for _, f := range files {
		if f.part != v.dir.part && f.kind != unknownFile && f.kind != progressFile && f.Name() != lockName {
			parts[f.part] = append(parts[f.part], f)
		}
	}
	progress, stranded := progressSizes(files), map[version]*Stranded{}
	for _, p := range slices.Sorted(maps.Keys(parts)) {
		if v.hasEnded(p) {
			v.adopt(p, v.sort(parts[p], progress, stranded))
		} else if v.dir.part != "" {
			space := spaceOf(parts[p])
			s.OtherBytes, s.Others, s.Running = s.OtherBytes+space, s.Others+int(min(space, 1)), s.Running+1
		}
	}
	v.stranded, s.Stranded = stranded, slices.Collect(maps.Values(stranded))
	v.opener.open(&s)
	return s
}

func spaceOf(files []file) (space int64) {
	for _, f := range files {
		if f.holdsBatches() {
			space += f.space()
		}
	}
	return space
}

func (v *scanner) hasEnded(p part) bool {
	// No process ever resumes a shared part, so whoever has its lock is only looking too.
	for _, known := range v.stranded {
		if p != "" && known.file.part == p {
			return true
		}
	}
	return v.whileLocked(p, func() {})
}

// whileLocked runs work with the lock of a part, and returns false if that is taken.
// The work must be brief: an exporter that wants the exclusive lock waits for it.
func (v *scanner) whileLocked(p part, work func()) bool {
	lock, err := tryLock(v.dir.path, p)
	if err != nil {
		if !errors.Is(err, ErrLocked) {
			v.dir.warn("lock", fmt.Errorf("the spool cannot tell whether another process has ended: %w", err))
		}
		return false
	}
	defer lock.release() //nolint:errcheck // closing the file lets go of the lock whatever it returns
	work()
	return true
}

// sort returns the files of an ended process that this one may adopt, and adds the
// others to stranded.
func (v *scanner) sort(files []file, progress map[string]int64, stranded map[version]*Stranded) (wanted []file) {
	for _, f := range files {
		if f.kind == lockFile {
			continue
		}
		if f.kind == tempFile || f.kind == format1File { // to be deleted, or with no mark
			wanted = append(wanted, f)
			continue
		}
		key := versionOf(f, progress)
		other, err := v.stranded[key], error(nil)
		if other == nil {
			other, err = describe(v.dir.path, f)
		}
		switch {
		case isGone(err):
		case err != nil:
			v.dir.warn("open", fmt.Errorf("a file in the spool cannot be read, and is left alone: %w", err))
		case v.dir.identity.mayAdopt(f.mark, other.Terms), v.dir.part == "" && f.part == exclusiveDeposits:
			wanted = append(wanted, f)
		default:
			stranded[key] = other
		}
	}
	return wanted
}

// adopt takes files from a part whose process has ended, unless another is doing so.
func (v *scanner) adopt(p part, files []file) {
	if len(files) == 0 {
		return
	}
	v.whileLocked(p, func() {
		for _, f := range files {
			if err := v.dir.rename(filepath.Join(v.dir.path, f.Name()), v.dir.pathOf(f.base)); err == nil {
				v.opener.add(f)
			} else if !isGone(err) { // or another process was first
				v.dir.warn("adopt", fmt.Errorf("the spool cannot adopt what another process left: %w", err))
			}
		}
	})
}

// delete removes a stranded file, unless a process has taken it meanwhile.
func (v *scanner) delete(s *Stranded) (deleted bool) {
	v.whileLocked(s.file.part, func() {
		err := v.dir.remove(filepath.Join(v.dir.path, s.file.Name()))
		if deleted = err == nil; deleted {
			_ = v.dir.remove(filepath.Join(v.dir.path, s.file.base+progressSuffix)) // or the next start does
		} else if !isGone(err) {
			v.dir.warn("delete", fmt.Errorf("the spool cannot delete stranded data: %w", err))
		}
	})
	return deleted
}
