package spool

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"sync"
)

const (
	// maxNote bounds what is read of a note.
	maxNote = 1 << 20
	// maxRevised is the size beyond which a note's file is replaced, not added to.
	maxRevised = 32 << 10
)

// A noteWriter keeps the part's note in a file. It is safe for concurrent use, but
// only the saver may call save.
//
// A note may change with every batch. Replacing the file takes a sync, without
// which a power failure could leave neither version. So most changes are
// appended, as revisions.
type noteWriter struct {
	dir *directory
	// size is the file's, or zero if the next save must replace it. Only save uses it.
	size int64

	mu sync.Mutex
	// base names the file, once there is one.
	base    string
	content func() []byte // nil if the file is up to date
	// merged names the adopted notes that content includes.
	merged []string
}

// A Note is a note that an earlier run or another process has left.
type Note struct {
	Content []byte
	base    string
}

// set replaces the note at the next save, and the merged ones with it.
func (n *noteWriter) set(content func() []byte, merged []Note) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.content = content
	for _, note := range merged {
		// Writing over an adopted note leaves no moment at which both exist.
		if n.base == "" {
			n.base = note.base
		} else {
			n.merged = append(n.merged, note.base)
		}
	}
	if n.base == "" {
		n.base = newName(0, n.dir.identity.Mark, noteSuffix)
	}
}

// save brings the disk up to date. What fails is left for the next save.
func (n *noteWriter) save() error {
	n.mu.Lock()
	base, content, merged := n.base, n.content, n.merged
	n.content, n.merged = nil, nil
	n.mu.Unlock()
	if content == nil {
		return nil
	}
	note := content()
	// The merged notes may go only once what includes them is synced.
	if len(merged) == 0 && n.revise(base, note) {
		return nil
	}
	err := n.replace(base, note)
	for _, other := range merged {
		if err == nil {
			err = ignoreGone(n.dir.remove(n.dir.pathOf(other)))
		}
	}
	if err == nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.merged = append(n.merged, merged...)
	if n.content == nil {
		n.content = content
	}
	return fmt.Errorf("the spool cannot save its count of gaps: %w", err)
}

// revise appends content to the file, and reports whether it could.
func (n *noteWriter) revise(base string, content []byte) bool {
	line := revision(content)
	end := n.size + int64(len(line))
	if n.size == 0 || len(content) == 0 || end > maxRevised || n.dir.write(n.dir.pathOf(base), line, n.size) != nil {
		return false
	}
	n.size = end
	return true
}

const revisionSumSize = 8

func revision(content []byte) []byte {
	return fmt.Appendf(nil, "%0*x%s\n", revisionSumSize, crc32.Checksum(content, castagnoli), content)
}

// latestNote returns the last intact revision in a file, or else its first line.
func latestNote(file []byte) []byte {
	note, revisions, _ := bytes.Cut(file, []byte("\n"))
	for line := range bytes.Lines(revisions) {
		if len(line) <= revisionSumSize {
			continue
		}
		if content := line[revisionSumSize : len(line)-1]; bytes.Equal(line, revision(content)) {
			note = content
		}
	}
	return note
}

func (n *noteWriter) replace(base string, content []byte) error {
	d := n.dir
	n.size = 0
	if len(content) == 0 {
		return ignoreGone(d.remove(d.pathOf(base)))
	}
	lines := fmt.Appendf(nil, "%s\n%s %s\n", content, termsLabel, d.identity.Terms.encode())
	err := d.replace(base, lines)
	if err == nil {
		n.size = int64(len(lines))
	}
	return err
}
