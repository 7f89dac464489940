package spool

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"regexp"
	"strings"
)

const (
	lockName    = "lock"
	rejectedDir = "rejected"

	segmentSuffix  = ".v2"
	noteSuffix     = ".gaps"
	tempSuffix     = ".tmp"
	progressSuffix = ".done"
	lockSuffix     = ".lock"
	damagedSuffix  = ".damaged"
)

// A part is one process's share of a directory: the files whose names end with
// it. The process that has the exclusive lock has the part "".
type part string

func newPart() part { return part(randomHex()) }

func (p part) lockName() string {
	if p == "" {
		return lockName
	}
	return string(p) + lockSuffix
}

// fileName returns the name that a file has while it belongs to p.
func (p part) fileName(name string) string {
	if p == "" {
		return name
	}
	return name + "." + string(p)
}

// newName returns a name that no file has had. Names sort by id.
func newName(id uint64, mark Mark, suffix string) string {
	return fmt.Sprintf("%019d-%s-%s%s", id, mark, randomHex(), suffix)
}

func randomHex() string {
	var b [8]byte
	_, _ = rand.Read(b[:]) // it never fails
	return hex.EncodeToString(b[:])
}

type kind uint8

const (
	unknownFile kind = iota
	segmentFile
	format1File
	noteFile
	tempFile
	progressFile
	lockFile
)

// A file is an entry of a spool's directory.
type file struct {
	os.DirEntry
	kind kind
	// base is the name without the part. For a progress file it is the segment's.
	base string
	part part
	// mark is in hexadecimal, and is empty for format 1, which does not say.
	mark    string
	format1 file1
}

var (
	partPattern = regexp.MustCompile(`^[0-9a-f]{16}$`)
	namePattern = regexp.MustCompile(`^\d{19}-([0-9a-f]{12})-[0-9a-f]{16}(\.v2|\.gaps|\.tmp)$`)
	kinds       = map[string]kind{segmentSuffix: segmentFile, noteSuffix: noteFile, tempSuffix: tempFile}
)

// list returns the directory's entries, sorted by name.
func list(dir string) ([]file, error) {
	entries, err := os.ReadDir(dir)
	files := make([]file, 0, len(entries))
	for _, entry := range entries {
		var f file
		if entry.Type().IsRegular() {
			f = parseName(entry.Name())
		}
		f.DirEntry = entry
		if entry.Name() != rejectedDir {
			files = append(files, f)
		}
	}
	return files, err
}

func parseName(name string) file {
	dot := max(strings.LastIndexByte(name, '.'), 0)
	switch before, suffix := name[:dot], name[dot:]; {
	case name == lockName:
		return file{kind: lockFile}
	case suffix == lockSuffix && partPattern.MatchString(before):
		return file{kind: lockFile, part: part(before)}
	case suffix == progressSuffix && parseBase(before).holdsBatches():
		return file{kind: progressFile, base: before}
	case suffix == tempSuffix && parseBase(before).kind == format1File:
		return file{kind: tempFile, base: name}
	case partPattern.MatchString(suffix[1:]):
		f := parseBase(before)
		f.part = part(suffix[1:])
		return f
	}
	return parseBase(name)
}

func parseBase(base string) file {
	if match := namePattern.FindStringSubmatch(base); match != nil {
		return file{kind: kinds[match[2]], base: base, mark: match[1]}
	}
	if f, ok := parseName1(base); ok {
		return file{kind: format1File, base: base, format1: f}
	}
	return file{}
}

func (f file) holdsBatches() bool { return f.kind == segmentFile || f.kind == format1File }

// space returns what the file takes of the disk, or zero if it has gone.
func (f file) space() int64 {
	if f.kind == format1File {
		return Blocks(int64(headerSize1) + int64(f.format1.size))
	}
	info, err := f.Info()
	if err != nil {
		return 0
	}
	return Blocks(info.Size())
}
