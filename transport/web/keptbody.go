package web

import (
	"errors"
	"io"
	"math"
	"net/http"
	"os"
	"sync"
)

// keptBody lends a body that has no GetBody to one attempt after another. A regular
// file can be read any number of times, and anything else once.
type keptBody struct {
	source io.ReadCloser
	file   *os.File // the source, if it can be read again
	offset int64    // of the file's first byte to send

	closeSource func() error

	mu     sync.Mutex
	latest *loan
	read   bool
	ended  bool // no attempt will follow
}

func keepBody(source io.ReadCloser) *keptBody {
	k := &keptBody{source: source, closeSource: sync.OnceValue(source.Close)}
	if file, ok := source.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			if k.offset, err = file.Seek(0, io.SeekCurrent); err == nil {
				k.file = file
			}
		}
	}
	return k
}

func (k *keptBody) unread() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return !k.read
}

func (k *keptBody) spent() bool { return k.read && k.file == nil }

// lend takes the body from the last attempt, and returns it for the next.
func (k *keptBody) lend() (io.ReadCloser, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.spent() { // the last attempt began to read after it had failed
		return nil, errors.New("it has been read")
	}
	if k.latest != nil {
		k.latest.revoked = true
	}
	k.latest = &loan{kept: k, reader: k.source}
	if k.file != nil { // with an offset of its own, since the last attempt may be in a Read
		k.latest.reader = io.NewSectionReader(k.file, k.offset, math.MaxInt64-k.offset)
	}
	return k.latest, nil
}

// end closes the source, or leaves that to the last attempt if it is still sending.
func (k *keptBody) end() {
	k.mu.Lock()
	k.ended = true
	unused := k.latest == nil || k.latest.revoked
	k.mu.Unlock()
	if unused {
		_ = k.closeSource()
	}
}

// A loan is one attempt's view of a keptBody.
type loan struct {
	kept    *keptBody
	reader  io.Reader
	revoked bool // guarded by kept.mu
}

func (l *loan) Read(p []byte) (int, error) {
	l.kept.mu.Lock()
	revoked := l.revoked
	l.kept.read = l.kept.read || !revoked
	l.kept.mu.Unlock()
	if revoked {
		return 0, http.ErrBodyReadAfterClose
	}
	return l.reader.Read(p)
}

// Close closes the source if no other attempt can use it. net/http relies on that
// to interrupt a Read.
func (l *loan) Close() error {
	k := l.kept
	k.mu.Lock()
	last := l == k.latest && (k.ended || k.spent())
	l.revoked = true
	k.mu.Unlock()
	if last {
		return k.closeSource()
	}
	return nil
}
