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

// A Survey is what a look at the directory has found.
type Survey struct {
	// Segments and Notes now belong to this process.
	Segments []Found
	Notes    []Note
	// OtherBytes is the space that the data of others takes in a shared spool,
	// and Others their number. All that no process is sending counts as one.
	OtherBytes int64
	Others     int
	// Running is the number of other processes that use it, with data or without.
	Running int
	// Disturbed says that somebody has deleted files, so segments may be missing.
	Disturbed bool
}

// A surveyor finds the files that no running process has, and takes over those
// that are for its own backend. It is for one goroutine at a time.
type surveyor struct {
	anyOwner bool
	dir      *directory
	// unopened are the files that were taken over and could not be read yet.
	unopened []file
	// lastID1 is the ID that was given to the latest file of format 1.
	lastID1        uint64
	toldOfStranded bool
}

// start is the first survey, which also tidies the directory.
func (v *surveyor) start() (Survey, error) {
	files, err := list(v.dir.path)
	if err != nil {
		return Survey{}, err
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
	return v.survey(files, true), nil
}

// removeOrphans deletes the progress files whose segments are gone.
func (v *surveyor) removeOrphans(files []file) {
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

func orphansAmong(files []file) map[string]bool {
	orphans := withProgress(files)
	for _, f := range files {
		if f.holdsBatches() {
			delete(orphans, f.base)
		}
	}
	return orphans
}

// withProgress returns the names of the segments that have a progress file.
func withProgress(files []file) map[string]bool {
	bases := map[string]bool{}
	for _, f := range files {
		if f.kind == progressFile {
			bases[f.base] = true
		}
	}
	return bases
}

// again repeats the survey, if it can have anything new.
func (v *surveyor) again(adopt bool) (Survey, error) {
	if v.dir.part == "" && len(v.unopened) == 0 {
		return Survey{}, nil
	}
	files, err := list(v.dir.path)
	if err != nil {
		return Survey{}, err
	}
	return v.survey(files, adopt), nil
}

func (v *surveyor) survey(files []file, adopt bool) (s Survey) {
	parts := map[part][]file{}
	for _, f := range files {
		if f.part != v.dir.part && f.kind != unknownFile && f.kind != progressFile {
			parts[f.part] = append(parts[f.part], f)
		}
	}
	var stranded int64
	before := len(v.unopened)
	for _, p := range slices.Sorted(maps.Keys(parts)) {
		left, ownerless := parts[p], false
		if adopt {
			left, ownerless = v.adopt(p, left)
		}
		if space := spaceOf(left); ownerless {
			stranded += space
		} else if len(left) > 0 {
			s.OtherBytes, s.Others, s.Running = s.OtherBytes+space, s.Others+int(min(space, 1)), s.Running+1
		}
	}
	if stranded > 0 {
		s.OtherBytes, s.Others = s.OtherBytes+stranded, s.Others+1
		v.tellOfStranded(stranded)
	}
	if v.dir.part == "" {
		s.OtherBytes, s.Others, s.Running = 0, 0, 0
	}
	// A process that ended after the listing may have saved more progress.
	if len(v.unopened) > before {
		var err error
		if files, err = list(v.dir.path); err != nil {
			return s
		}
	}
	v.open(&s, withProgress(files))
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

func (v *surveyor) tellOfStranded(space int64) {
	if !v.toldOfStranded {
		v.toldOfStranded = true
		v.dir.warn(fmt.Errorf("%s holds %d bytes for another endpoint or other headers; they are left alone and never expire, so send them with `holdfast spool send`, or delete them", v.dir.path, space))
	}
}

// adopt takes over the files of a part whose process has ended, as far as they
// are for this backend. It returns the rest, and whether they may have no process.
func (v *surveyor) adopt(p part, files []file) (left []file, ownerless bool) {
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

func (v *surveyor) wants(f file) bool {
	return f.kind != lockFile && (v.anyOwner || f.owner == "" || f.owner == hex.EncodeToString(v.dir.owner[:]))
}

// open adds the files that were taken over to s.
func (v *surveyor) open(s *Survey, hasProgress map[string]bool) {
	slices.SortFunc(v.unopened, func(a, b file) int { return cmp.Compare(a.base, b.base) })
	var failed []file
	for _, f := range v.unopened {
		err := v.openFile(s, f, hasProgress[f.base])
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

func (v *surveyor) openFile(s *Survey, f file, hasProgress bool) error {
	path := v.dir.pathOf(f.base)
	switch f.kind {
	case tempFile: // its writer died before it counted for anything
		return v.dir.remove(path)
	case noteFile:
		content, err := readAtMost(path, maxNote)
		if err == nil {
			s.Notes = append(s.Notes, Note{latestNote(content), f.base})
		}
		return err
	}
	found, err := v.dir.open(f, hasProgress, v.lastID1)
	switch {
	case err != nil:
		return err
	case found.Summary.Batches == 0 && found.Space > 0:
		return v.dir.quarantine(f.base)
	case f.kind == format1File:
		v.lastID1 = found.Summary.MaxID
	}
	s.Segments = append(s.Segments, found)
	return nil
}
