package spool

// A RejectedCounter counts the items that a spool has set aside, whoever wrote them.
// It reads only the files that have changed since it last did.
type RejectedCounter struct {
	path  string
	items map[version]int64
}

// A version tells a file's states apart. Files only grow.
type version struct {
	name               string
	size, progressSize int64
}

// NewRejectedCounter returns a counter for the spool at path.
func NewRejectedCounter(path string) *RejectedCounter {
	return &RejectedCounter{path: RejectedPath(path)}
}

// Count returns the items that can be read. It takes no lock and changes nothing.
func (c *RejectedCounter) Count() (total int64) {
	files, _ := list(c.path) // there is no directory until something is rejected
	progress := map[string]int64{}
	for _, f := range files {
		if f.kind == progressFile {
			progress[f.base] = sizeOf(f)
		}
	}
	counted := map[version]int64{}
	for _, f := range files {
		if !f.holdsBatches() {
			continue
		}
		v := version{f.Name(), sizeOf(f), progress[f.base]}
		items, whole := c.items[v]
		if !whole {
			items, whole = c.read(f)
		}
		if total += items; whole {
			counted[v] = items
		}
	}
	c.items = counted
	return total
}

// read counts the items in f, and reports whether it could read them all.
func (c *RejectedCounter) read(f file) (items int64, whole bool) {
	whole = true
	gone, _ := walkFile(unowned(c.path, f), f, func(e *Entry, err error) bool {
		if err != nil {
			whole = false
		} else {
			items += int64(e.Left.Hi - e.Left.Lo)
		}
		return true
	})
	return items, whole && !gone
}

// sizeOf returns zero for a file that has gone.
func sizeOf(f file) int64 {
	info, err := f.Info()
	if err != nil {
		return 0
	}
	return info.Size()
}
