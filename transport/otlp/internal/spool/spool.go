// Package spool keeps export requests on disk, one to a file. It decides
// nothing: what to write and when to remove it is up to package delivery.
package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

const lockName = "lock"

var (
	// ErrLocked means that another exporter has the directory.
	ErrLocked = errors.New("the spool is in use by another exporter or process")
	// ErrUnreadable means that trying to read the file again will not help.
	ErrUnreadable = errors.New("unreadable spool file")
)

// Dir is one signal's spool. It is safe for concurrent use.
type Dir struct {
	path string
	lock *flock.Flock
}

// Contents is what Open found.
type Contents struct {
	// Files are the batches, oldest first.
	Files []File
	// Unknown names the entries that Open did not understand and left alone.
	Unknown []string
}

// Open creates the directory if need be, locks it and lists it. It never waits
// for the lock.
func Open(path string) (*Dir, Contents, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	if err != nil {
		return nil, Contents{}, err
	}
	d := &Dir{path, flock.New(filepath.Join(path, lockName), flock.SetPermissions(0o600))}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, Contents{}, err
	} else if !locked {
		return nil, Contents{}, fmt.Errorf("%s: %w", path, ErrLocked)
	}
	contents, err := d.list()
	if err != nil {
		return nil, Contents{}, errors.Join(err, d.Close())
	}
	return d, contents, nil
}

func (d *Dir) list() (c Contents, err error) {
	entries, err := os.ReadDir(d.path) // sorted by name, and so by Seq
	for _, entry := range entries {
		name, temporary := strings.CutSuffix(entry.Name(), tempSuffix)
		switch file, ok := parseName(name); {
		case entry.Name() == lockName:
		case !ok || !entry.Type().IsRegular():
			c.Unknown = append(c.Unknown, entry.Name())
		case temporary:
			// The writer died, so its export call never returned. A file that
			// stays is harmless, and the next start tries again.
			_ = os.Remove(filepath.Join(d.path, entry.Name()))
		default:
			c.Files = append(c.Files, file)
		}
	}
	return c, err
}

// Write stores request as f. The file appears whole or not at all.
func (d *Dir) Write(f File, request []byte) error {
	if len(request) > math.MaxInt32 {
		return errors.New("a spool file holds at most 2 GiB")
	}
	path := d.pathOf(f)
	temp, err := os.OpenFile(path+tempSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = temp.Write(f.header(request)); err == nil {
		_, err = temp.Write(request)
	}
	if err = errors.Join(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // as in list
	}
	return err
}

// Read returns the request in f. If the error is ErrUnreadable the file has
// been left for a person or a later release, and must not be removed.
func (d *Dir) Read(f File) ([]byte, error) {
	path := d.pathOf(f)
	content, err := readAtMost(path, headerSize+f.Bytes+1)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	} else if err != nil {
		return nil, err
	}
	if request, ok := f.request(content); ok {
		return request, nil
	}
	if isNewer(content) {
		return nil, fmt.Errorf("%w: %s has a newer format", ErrUnreadable, path)
	}
	err = fmt.Errorf("%w: %s is damaged", ErrUnreadable, path)
	return nil, errors.Join(err, os.Rename(path, path+damagedSuffix))
}

// Remove deletes f, unless it has a newer format.
func (d *Dir) Remove(f File) error {
	path := d.pathOf(f)
	if start, _ := readAtMost(path, len(magic)+1); isNewer(start) {
		return nil
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Close releases the lock.
func (d *Dir) Close() error { return d.lock.Close() }

func (d *Dir) pathOf(f File) string { return filepath.Join(d.path, f.name()) }

func readAtMost(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	content := make([]byte, min(info.Size(), int64(limit)))
	_, err = io.ReadFull(file, content)
	return content, err
}
