package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"
)

// Found is a segment with unfinished items that an earlier run or another process has left.
type Found struct {
	Segment *Segment
	// Summary describes all of its batches, and Waiting is the unfinished items.
	Summary Summary
	Waiting Ranges
	// Space is what it takes of the disk.
	Space int64
}

// Ruined is the items of a file in which no record is intact.
type Ruined struct {
	Items int
	Err   error
}

// An opener reads the files that a process has adopted. It is for one goroutine at a time.
type opener struct {
	dir        *directory
	countItems func(request []byte) int
	// save is given the segments that hold no unfinished item, to remove them.
	save func(*Segment)
	// unopened are the files that have not been read yet.
	unopened []file
	// lastID1 is the ID that was given to the latest file of format 1.
	lastID1 uint64
}

func (o *opener) add(f file) { o.unopened = append(o.unopened, f) }

// open adds the files to s. Those that cannot be read now are left for the next call.
func (o *opener) open(s *Scan) {
	slices.SortFunc(o.unopened, func(a, b file) int { return cmp.Compare(a.base, b.base) })
	var failed []file
	for _, f := range o.unopened {
		err := o.openFile(s, f)
		if err == nil || isGone(err) {
			continue
		}
		o.dir.warn("open", fmt.Errorf("a file in the spool cannot be read, and is left alone: %w", err))
		if !errors.Is(err, fs.ErrPermission) {
			failed = append(failed, f)
		}
	}
	o.unopened = failed
}

func (o *opener) openFile(s *Scan, f file) error {
	path := o.dir.pathOf(f.base)
	switch f.kind {
	case tempFile: // its writer died before renaming it
		return o.dir.remove(path)
	case noteFile:
		content, err := readAtMost(path, maxNote)
		if err == nil {
			s.Notes = append(s.Notes, Note{latestNote(content), f.base})
		}
		return err
	}
	return o.openSegment(s, f)
}

// openSegment adds a segment to s. It reads the records only if their writer died
// before sealing the file, and then seals it.
func (o *opener) openSegment(s *Scan, f file) error {
	segment := newSegment(o.dir, f, o.lastID1)
	x, err := segment.index(true)
	if err == nil {
		err = segment.loadProgress()
	}
	if err != nil {
		return err
	}
	var stray int
	if x.strayBytes > 0 {
		if stray, err = o.countStray(segment, x); err != nil {
			return err
		}
		x.summary.Items += stray
	}
	space := x.size + max(int64(x.summary.Batches)*progressSize, segment.progressEnd)
	switch {
	case f.kind == format1File:
		space, o.lastID1 = f.space(), x.summary.MaxID
	case x.summary.Batches == 0 && x.size > 0:
		if err = o.dir.quarantine(f.base); err == nil && stray > 0 {
			s.Ruined = append(s.Ruined, Ruined{stray, segment.Damaged()})
		}
		return err
	case x.summary.Batches > 0 && !x.sealed:
		_ = o.dir.write(segment.path(), encodeSeal(segment.salt(), x.summary), x.size) // or the next start reads it again
	}
	segment.items = x.summary.Items
	if waiting := segment.waiting(); len(waiting) > 0 {
		s.Segments = append(s.Segments, Found{segment, x.summary.withCredibleTimes(time.Now()), waiting, space})
	} else {
		o.save(segment)
	}
	return nil
}

// countStray reports the end of a segment that no header accounts for, and returns its items.
func (o *opener) countStray(segment *Segment, x index) (int, error) {
	tail := make([]byte, min(x.strayBytes, maxRecovered))
	err := withFile(segment.path(), os.O_RDONLY, func(f *os.File) error {
		_, err := f.ReadAt(tail, x.size-x.strayBytes)
		return err
	})
	if err != nil {
		return 0, err
	}
	items := min(strayItems(tail, x.summary.Items, o.countItems), math.MaxInt32-x.summary.Items)
	o.dir.warn("damage", fmt.Errorf("the last %d bytes of %s are damaged, and may have held more than the %d items that count as dropped", x.strayBytes, segment.path(), items))
	return items, nil
}
