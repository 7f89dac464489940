package httpwire

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

var errBodyTakenBack = errors.New("the request has ended")

// A loan lets net/http read a body until the loan ends. net/http may go on
// reading after a request has returned, and by then the bytes are being reused.
type loan struct {
	mu    sync.Mutex
	body  []byte
	ended bool
}

// open is an http.Request.GetBody.
func (l *loan) open() (io.ReadCloser, error) {
	r := &loanReader{loan: l}
	r.reader.Reset(l.body)
	return r, nil
}

func (l *loan) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
}

type loanReader struct {
	loan   *loan
	reader bytes.Reader
}

func (r *loanReader) Read(p []byte) (int, error) {
	r.loan.mu.Lock()
	defer r.loan.mu.Unlock()
	// The last read, which only looks for the end, may well come late.
	if r.loan.ended && r.reader.Len() > 0 {
		return 0, errBodyTakenBack
	}
	return r.reader.Read(p)
}

func (*loanReader) Close() error { return nil }
