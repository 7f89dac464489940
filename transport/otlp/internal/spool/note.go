package spool

import (
	"errors"
	"fmt"
	"strings"
	"sync"
)

// maxNote bounds what is read of a note.
const maxNote = 1 << 20

// A notebook keeps one small file that is replaced as a whole, and that is
// adopted along with the part's segments. It is safe for concurrent use.
type notebook struct {
	dir *directory
	// saving is held for the length of a save.
	saving sync.Mutex

	mu sync.Mutex
	// base names the file, once there is one.
	base    string
	content func() []byte // nil if the file is up to date
	// absorbed names the adopted notes that content includes.
	absorbed []string
}

// A Note is one that an earlier run or another process has left.
type Note struct {
	Content []byte
	base    string
}

// set replaces the note at the next save, and the absorbed ones with it.
func (n *notebook) set(content func() []byte, absorbed []Note) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.content = content
	for _, note := range absorbed {
		// Writing over an adopted note leaves no moment at which both exist.
		if n.base == "" {
			n.base = note.base
		} else {
			n.absorbed = append(n.absorbed, note.base)
		}
	}
	if n.base == "" {
		n.base = newName(0, n.dir.owner, noteSuffix)
	}
}

func (n *notebook) changed() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.content != nil
}

// save brings the disk up to date. What fails is left for the next save.
func (n *notebook) save() error {
	n.saving.Lock()
	defer n.saving.Unlock()
	n.mu.Lock()
	base, content, absorbed := n.base, n.content, n.absorbed
	n.content, n.absorbed = nil, nil
	n.mu.Unlock()
	if content == nil {
		return nil
	}
	err := n.replace(base, content())
	for _, other := range absorbed {
		if err == nil {
			err = n.dir.remove(n.dir.pathOf(other))
		}
	}
	if err == nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.absorbed = append(n.absorbed, absorbed...); n.content == nil {
		n.content = content
	}
	return fmt.Errorf("the spool cannot save its count of gaps: %w", err)
}

func (n *notebook) replace(base string, content []byte) error {
	d, path := n.dir, n.dir.pathOf(base)
	if len(content) == 0 {
		return d.remove(path)
	}
	temp := d.pathOf(strings.TrimSuffix(base, noteSuffix) + tempSuffix)
	err := d.disk.Create(temp, content)
	if err == nil {
		err = d.disk.Sync(temp)
	}
	if err == nil {
		return d.rename(temp, path)
	}
	return errors.Join(err, d.remove(temp))
}
