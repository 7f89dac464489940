package httpwire

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

var errRequestEnded = errors.New("the request has ended")

// A sharedBody lets net/http read a request's body until end is called. net/http
// may go on reading after the request has returned, when the bytes are being
// reused.
type sharedBody struct {
	mu          sync.Mutex
	body        []byte
	ended, read bool
}

// open is an http.Request.GetBody.
func (b *sharedBody) open() (io.ReadCloser, error) {
	r := &bodyReader{shared: b}
	r.reader.Reset(b.body)
	return r, nil
}

func (b *sharedBody) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = true
}

// wasRead reports whether all of the body has been read, and so may have been sent.
func (b *sharedBody) wasRead() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.read
}

type bodyReader struct {
	shared *sharedBody
	reader bytes.Reader
}

func (r *bodyReader) Read(p []byte) (int, error) {
	r.shared.mu.Lock()
	defer r.shared.mu.Unlock()
	// The last read, which only looks for the end, may well come late.
	if r.shared.ended && r.reader.Len() > 0 {
		return 0, errRequestEnded
	}
	n, err := r.reader.Read(p)
	r.shared.read = r.shared.read || r.reader.Len() == 0
	return n, err
}

func (*bodyReader) Close() error { return nil }
