package spool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A directory is one process's view of a spool's files. Every change made
// through it is synced soon after. It is safe for concurrent use.
type directory struct {
	path     string
	part     part
	identity Identity
	disk     Disk
	syncer   *syncer
	warn     func(kind string, err error)
}

func newDirectory(path string, identity Identity, disk Disk, warn func(kind string, err error)) *directory {
	return &directory{path: path, identity: identity, disk: disk, syncer: newSyncer(disk, func(err error) { warn("sync", err) }), warn: warn}
}

// pathOf returns the path of a file in the process's own part.
func (d *directory) pathOf(base string) string { return filepath.Join(d.path, d.part.fileName(base)) }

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
		d.syncer.nameChanged(path)
	}
	if err == nil {
		d.syncer.wrote(path, data, size)
	}
	return err
}

// replace gives a file in the process's own part new content. A power failure leaves
// that or the old.
func (d *directory) replace(base string, content []byte) error {
	temp := d.pathOf(strings.TrimSuffix(base, filepath.Ext(base)) + tempSuffix)
	err := d.disk.Create(temp, content)
	if err == nil {
		err = d.disk.Sync(temp)
	}
	if err == nil {
		d.syncer.replacing.Lock()
		err = d.rename(temp, d.pathOf(base))
		d.syncer.replacing.Unlock()
	}
	if err != nil {
		return errors.Join(err, ignoreGone(d.remove(temp)))
	}
	return nil
}

func (d *directory) rename(from, to string) error {
	err := d.disk.Rename(from, to)
	if err == nil {
		d.syncer.nameChanged(to)
	}
	return err
}

func (d *directory) remove(path string) error {
	err := d.disk.Remove(path)
	if err == nil {
		d.syncer.nameChanged(path)
	}
	return err
}

// quarantine renames a damaged file, and so leaves it for a person to look at.
func (d *directory) quarantine(base string) error {
	return d.rename(d.pathOf(base), filepath.Join(d.path, base+damagedSuffix))
}

// create makes the directory and its parents if they are missing.
func (d *directory) create() error {
	var missing []string
	for path := d.path; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, path)
	}
	err := os.MkdirAll(d.path, 0o700)
	for _, path := range missing {
		d.syncer.nameChanged(path)
	}
	return err
}
