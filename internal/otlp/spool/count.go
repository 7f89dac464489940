package spool

import (
	"errors"
	"io/fs"
)

// A RejectedCounter counts the items that a spool has set aside, whoever wrote them.
// It reads only the files that have changed since it last did. The zero value is ready.
type RejectedCounter struct {
	items map[version]int64
}

// A version tells a file's states apart.
type version struct {
	name               string
	size, progressSize int64
}

func versionOf(f file, progress map[string]int64) version {
	return version{f.Name(), sizeOf(f), progress[f.base]}
}

// progressSizes returns the sizes of the progress files, by their segments' names.
func progressSizes(files []file) map[string]int64 {
	sizes := map[string]int64{}
	for _, f := range files {
		if f.kind == progressFile {
			sizes[f.base] = sizeOf(f)
		}
	}
	return sizes
}

// Count returns the items that can be read in the spool at path. It takes no lock and
// changes nothing.
func (c *RejectedCounter) Count(path string) (total int64) {
	path = RejectedPath(path)
	files, _ := list(path) // there is no directory until something is rejected
	progress := progressSizes(files)
	counted := map[version]int64{}
	for _, f := range files {
		if !f.holdsBatches() {
			continue
		}
		v := versionOf(f, progress)
		items, cacheable := c.items[v]
		if !cacheable {
			items, cacheable = countItems(path, f)
		}
		if total += items; cacheable {
			counted[v] = items
		}
	}
	c.items = counted
	return total
}

// countItems counts the items in f, and reports whether another try would find the same,
// as it would in a damaged file.
func countItems(path string, f file) (items int64, cacheable bool) {
	cacheable = true
	gone, _ := walkFile(readOnly(path, f), f, func(e *Entry, err error) bool {
		if _, fromDisk := errors.AsType[*fs.PathError](err); fromDisk {
			cacheable = false
		} else if err == nil {
			items += int64(e.Left.Hi - e.Left.Lo)
		}
		return true
	})
	return items, cacheable && !gone
}

// sizeOf returns zero for a file that has gone.
func sizeOf(f file) int64 {
	info, err := f.Info()
	if err != nil {
		return 0
	}
	return info.Size()
}
