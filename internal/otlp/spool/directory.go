package spool

import (
	"fmt"
	"path/filepath"
)

// A directory is one process's view of a spool's files. Every change made
// through it is synced soon after. It is safe for concurrent use.
type directory struct {
	path   string
	part   part
	owner  Owner
	disk   Disk
	syncer *syncer
	warn   func(error)
}

// pathOf returns the path of a file in the process's own part.
func (d *directory) pathOf(base string) string { return filepath.Join(d.path, d.part.claim(base)) }

// write puts data at the end of a file of that size. A size of zero creates it.
func (d *directory) write(path string, data []byte, size int64) (err error) {
	// What a failed write leaves is ignored by readers, but takes space.
	if size > 0 {
		if err = d.disk.WriteAt(path, data, size); err != nil {
			_ = d.disk.Truncate(path, size)
		}
	} else if err = d.disk.Create(path, data); err != nil {
		_ = d.disk.Remove(path)
	} else {
		d.syncer.named(path)
	}
	if err == nil {
		d.syncer.written(path)
	}
	return err
}

func (d *directory) rename(from, to string) error {
	err := d.disk.Rename(from, to)
	if err == nil {
		d.syncer.named(to)
	}
	return err
}

func (d *directory) remove(path string) error {
	err := d.disk.Remove(path)
	if err == nil {
		d.syncer.removed(path)
	} else if isGone(err) {
		return nil
	}
	return err
}

// quarantine renames a damaged file, and so leaves it for a person to look at.
func (d *directory) quarantine(base string) error {
	return d.rename(d.pathOf(base), filepath.Join(d.path, base+damagedSuffix))
}

// Found is a segment that an earlier run or another process has left.
type Found struct {
	Segment *Segment
	// Summary describes all of its batches, and Waiting is the items that are
	// not done with.
	Summary Summary
	Waiting Ranges
	// Space is what it takes of the disk.
	Space int64
}

// open learns what a file of batches holds. It reads the batches only if their
// writer did not live to seal the file. previousID is that of the file of
// format 1 before.
func (d *directory) open(f file, hasProgress bool, previousID uint64) (found Found, err error) {
	s := &Segment{dir: d, base: f.base}
	found.Segment = s
	if f.kind == format1File {
		s.only = new(f.format1.batch(previousID))
		found.Summary.Add(*s.only)
		found.Space = f.space()
	} else if found.Summary, found.Space, err = d.summarize(s); err != nil {
		return found, err
	}
	s.items = found.Summary.Items
	if hasProgress {
		if err := s.loadProgress(); err != nil {
			return found, err
		}
	}
	found.Waiting = Ranges{{0, s.items}}.Without(s.done)
	return found, nil
}

func (d *directory) summarize(s *Segment) (sum Summary, space int64, err error) {
	file, size, err := openSized(s.path())
	if err != nil {
		return sum, 0, err
	}
	defer file.Close()
	if sum, sealed, err := s.sealIn(file, size); sealed || err != nil {
		return sum, size + int64(sum.Batches)*progressSize, err
	}
	end, err := scan(s.salt(), file, func(h header, _ int64) {
		sum.Add(h.Batch)
		sum.Items = h.items().Hi // with those of damaged records before it
	})
	if err != nil {
		return sum, 0, err
	}
	if end < size {
		d.warn(fmt.Errorf("the last %d bytes of %s are damaged, and what they held cannot be counted", size-end, s.path()))
	}
	if sum.Batches > 0 {
		_ = d.write(s.path(), encodeSeal(s.salt(), sum), size) // or the next start scans it again
	}
	return sum, size + int64(sum.Batches)*progressSize, nil
}
