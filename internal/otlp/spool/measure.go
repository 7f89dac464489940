package spool

import (
	"errors"
	"os"
	"path/filepath"
	"time"
)

// Contents is what a spool's directory holds, whichever processes wrote it.
type Contents struct {
	// Space is what the directory and all of its files take of the disk.
	Space int64
	// Newest is when a batch that may be waiting was last written, or zero if none is.
	Newest time.Time
	// Rejected holds the segments that were set aside.
	Rejected, Notes []File
}

// A File is one that holds no waiting batch.
type File struct {
	Path    string
	Space   int64
	Written time.Time
}

// Remove deletes the file, and its progress file if it has one.
func (f File) Remove() error {
	return errors.Join(ignoreGone(os.Remove(f.Path)), ignoreGone(os.Remove(f.Path+progressSuffix)))
}

// Measure lists the spool at path, and reads no file. It takes no lock, and leaves out
// what cannot be listed.
func Measure(path string) (c Contents) {
	for _, dir := range []string{path, RejectedPath(path)} {
		files, err := list(dir)
		if err == nil {
			c.Space += Blocks(1)
		}
		for _, f := range files {
			info, err := f.Info()
			if err != nil || f.kind == unknownFile {
				continue
			}
			found := File{filepath.Join(dir, f.Name()), Blocks(info.Size()), info.ModTime()}
			switch c.Space += found.Space; {
			case f.kind == noteFile:
				c.Notes = append(c.Notes, found)
			case !f.holdsBatches():
			case dir != path:
				c.Rejected = append(c.Rejected, found)
			case found.Written.After(c.Newest):
				c.Newest = found.Written
			}
		}
	}
	return c
}
