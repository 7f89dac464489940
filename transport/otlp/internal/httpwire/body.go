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
	mu    sync.Mutex
	body  []byte
	ended bool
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
	return r.reader.Read(p)
}

func (*bodyReader) Close() error { return nil }
