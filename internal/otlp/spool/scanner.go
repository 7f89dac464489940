package spool

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
)

// A Scan is the result of scanning the directory.
type Scan struct {
	// Segments and Notes now belong to this process.
	Segments []Found
	Notes    []Note
	// OtherBytes is the space that the data of other processes takes in a shared spool,
	// and Others their number. All stranded data, which no running process may send,
	// counts as that of one.
	OtherBytes int64
	Others     int
	// Running is the number of other processes that use it, with data or without.
	Running int
	// LockLost says that somebody deleted the lock's file, so segments may be missing too.
	LockLost bool
}

// Found is a segment with unfinished items that an earlier run or another process has left.
type Found struct {
	Segment *Segment
	// Summary describes all of its batches, and Waiting is the unfinished items.
	Summary Summary
	Waiting Ranges
	// Space is what it takes of the disk.
	Space int64
}

// A scanner finds the files that no running process has, and adopts those
// that are for its own backend. It is for one goroutine at a time.
type scanner struct {
	anyOwner bool
	dir      *directory
	// finished is given the segments that hold no unfinished item, to remove them.
	finished func(*Segment)
	// unopened are the files that were adopted and could not be read yet.
	unopened []file
	// lastID1 is the ID that was given to the latest file of format 1.
	lastID1          uint64
	warnedOfStranded bool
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
			v.unopened = append(v.unopened, f)
		}
	}
	if len(unknown) > 0 {
		v.dir.warn(fmt.Errorf("the spool holds %d files that are not batches of this release, such as %q; they are left alone", len(unknown), unknown[0]))
	}
	v.removeOrphans(files)
	return v.scan(files, true), nil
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

// again repeats the scan, if it can have anything new.
func (v *scanner) again(adopt bool) (Scan, error) {
	if v.dir.part == "" && len(v.unopened) == 0 {
		return Scan{}, nil
	}
	files, err := list(v.dir.path)
	if err != nil {
		return Scan{}, err
	}
	return v.scan(files, adopt), nil
}

func (v *scanner) scan(files []file, adopt bool) (s Scan) {
	parts := map[part][]file{}
	for _, f := range files {
		if f.part != v.dir.part && f.kind != unknownFile && f.kind != progressFile {
			parts[f.part] = append(parts[f.part], f)
		}
	}
	var stranded int64
	for _, p := range slices.Sorted(maps.Keys(parts)) {
		left, unlocked := parts[p], false
		if adopt {
			left, unlocked = v.adopt(p, left)
		}
		if space := spaceOf(left); unlocked {
			stranded += space
		} else if len(left) > 0 {
			s.OtherBytes, s.Others, s.Running = s.OtherBytes+space, s.Others+int(min(space, 1)), s.Running+1
		}
	}
	if stranded > 0 {
		s.OtherBytes, s.Others = s.OtherBytes+stranded, s.Others+1
		v.warnOfStranded(stranded)
	}
	if v.dir.part == "" {
		s.OtherBytes, s.Others, s.Running = 0, 0, 0
	}
	v.open(&s)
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

func (v *scanner) warnOfStranded(space int64) {
	if !v.warnedOfStranded {
		v.warnedOfStranded = true
		v.dir.warn(fmt.Errorf("%s holds %d bytes for another endpoint or other headers; they are left alone and never expire, so send them with `holdfast spool send`, or delete them", v.dir.path, space))
	}
}

// adopt takes the files that are for this backend from a part whose process has ended.
// It returns the rest, and whether no running process is known to have them.
func (v *scanner) adopt(p part, files []file) (left []file, unlocked bool) {
	// Trying the exclusive lock could fail the start of an exporter that wants it.
	if p == "" && !slices.ContainsFunc(files, v.wants) {
		return files, true
	}
	lock, err := tryLock(v.dir.path, p)
	if err != nil {
		if !errors.Is(err, ErrLocked) {
			v.dir.warn(fmt.Errorf("the spool cannot tell whether another process has ended: %w", err))
		}
		return files, false
	}
	defer lock.release() //nolint:errcheck // closing the file lets go of the lock whatever it returns
	for _, f := range files {
		if !v.wants(f) {
			left = append(left, f)
		} else if err := v.dir.rename(filepath.Join(v.dir.path, f.Name()), v.dir.pathOf(f.base)); err == nil {
			v.unopened = append(v.unopened, f)
		} else if !isGone(err) { // or another process was first
			v.dir.warn(fmt.Errorf("the spool cannot adopt what another process left: %w", err))
		}
	}
	return left, true
}

func (v *scanner) wants(f file) bool {
	return f.kind != lockFile && (v.anyOwner || f.owner == "" || f.owner == hex.EncodeToString(v.dir.owner[:]))
}

// open adds the files that were adopted to s.
func (v *scanner) open(s *Scan) {
	slices.SortFunc(v.unopened, func(a, b file) int { return cmp.Compare(a.base, b.base) })
	var failed []file
	for _, f := range v.unopened {
		err := v.openFile(s, f)
		if err == nil || isGone(err) {
			continue
		}
		v.dir.warn(fmt.Errorf("a file in the spool cannot be read, and is left alone: %w", err))
		if !errors.Is(err, fs.ErrPermission) {
			failed = append(failed, f)
		}
	}
	v.unopened = failed
}

func (v *scanner) openFile(s *Scan, f file) error {
	path := v.dir.pathOf(f.base)
	switch f.kind {
	case tempFile: // its writer died before renaming it
		return v.dir.remove(path)
	case noteFile:
		content, err := readAtMost(path, maxNote)
		if err == nil {
			s.Notes = append(s.Notes, Note{latestNote(content), f.base})
		}
		return err
	}
	return v.openSegment(s, f)
}

// openSegment adds a segment to s. It reads the records only if their writer died
// before sealing the file, and then seals it.
func (v *scanner) openSegment(s *Scan, f file) error {
	segment := newSegment(v.dir, f, v.lastID1)
	x, err := segment.index(true)
	if err == nil {
		err = segment.loadProgress()
	}
	if err != nil {
		return err
	}
	if x.strayBytes > 0 {
		v.dir.warn(fmt.Errorf("the last %d bytes of %s are damaged, and what they held cannot be counted", x.strayBytes, segment.path()))
	}
	space := x.size + int64(x.summary.Batches)*progressSize
	switch {
	case f.kind == format1File:
		space, v.lastID1 = f.space(), x.summary.MaxID
	case x.summary.Batches == 0 && x.size > 0:
		return v.dir.quarantine(f.base)
	case x.summary.Batches > 0 && !x.sealed:
		_ = v.dir.write(segment.path(), encodeSeal(segment.salt(), x.summary), x.size) // or the next start reads it again
	}
	segment.items = x.summary.Items
	if waiting := (Ranges{{0, segment.items}}).Without(segment.done); len(waiting) > 0 {
		s.Segments = append(s.Segments, Found{segment, x.summary, waiting, space})
	} else {
		v.finished(segment)
	}
	return nil
}
