package spool

import (
	"context"
	"errors"
	"iter"
	"path/filepath"
)

// A Claim holds the parts of a directory that no process has, so that their
// batches can be sent from outside an exporter. Unlike a Spool it leaves the files
// where they are, whoever they are for, and adds none but progress, locks and receipts.
type Claim struct {
	dir   *directory
	locks map[part]*fileLock
	saver *saver

	// syncErr is the last failure of a sync in the background.
	syncErr error
}

// NewClaim locks what it can of the directory, which may be one of rejected batches.
// It never waits for a lock.
func NewClaim(path string) (*Claim, error) {
	files, err := list(path)
	if err != nil {
		return nil, err
	}
	c := &Claim{locks: map[part]*fileLock{}}
	var disk Disk = OS{}
	if filepath.Base(path) == rejectedDir {
		disk = leavingReceipts{}
	}
	c.dir = newDirectory(path, Identity{}, disk, func(_ string, err error) { c.syncErr = err })
	c.saver = newSaver(c.dir, new(noteWriter), func(string, error) {}) // Close returns what still fails then
	tried := map[part]bool{}
	for _, f := range files {
		if !f.holdsBatches() || tried[f.part] {
			continue
		}
		tried[f.part] = true
		if lock, err := tryLock(path, f.part); err == nil {
			c.locks[f.part] = lock
		} else if !errors.Is(err, ErrLocked) {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

// A HeldError tells of batches that are in a running process's part. It matches ErrLocked.
type HeldError struct{ Marks []string }

func (e *HeldError) Error() string { return ErrLocked.Error() }
func (e *HeldError) Unwrap() error { return ErrLocked }

// Walk is the function Walk for the parts that are claimed. If others hold batches
// it ends with a *HeldError. It may be used once.
func (c *Claim) Walk() iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		var segments []*Segment
		var held []string
		// A segment may have been finished by an earlier run that could not remove it.
		defer func() {
			for _, s := range segments {
				if s.items > 0 {
					c.saver.add(s)
				}
			}
		}()
		for e, err := range walk(c.dir.path, func(f file) *Segment {
			if c.locks[f.part] == nil {
				held = append(held, f.mark)
				return nil
			}
			dir := *c.dir
			dir.part = f.part
			segments = append(segments, newSegment(&dir, f, 0))
			return segments[len(segments)-1]
		}) {
			if !yield(e, err) {
				return
			}
		}
		if len(held) > 0 {
			yield(nil, &HeldError{held})
		}
	}
}

// Finish marks those of an entry's items as finished, which are numbered from 0, and removes
// its file if that holds nothing else. It is safe for concurrent use, also after the walk has
// moved on.
func (c *Claim) Finish(e *Entry, items Ranges) {
	for _, r := range items {
		e.record.finish(Range{e.Left.Lo + r.Lo, e.Left.Lo + r.Hi})
	}
	c.saver.markChanged(e.record.Segment)
	_ = c.saver.Do(context.Background()) // which fails only if its context ends
}

// Close saves and syncs the progress, and releases the locks.
func (c *Claim) Close() error {
	err := errors.Join(c.saver.Close(context.Background(), c.saver.saveLast), c.dir.syncer.close())
	for _, lock := range c.locks {
		err = errors.Join(err, lock.release())
	}
	return errors.Join(err, c.syncErr) // the syncer has ended
}
