package web

import (
	"io"
	"net/http"
	"os"
	"sync/atomic"
)

// upload is a request's body that notes whether its source failed, as it does in
// a proxy whose own client leaves. net/http returns that error as it is, so
// nothing else tells it from the network's.
type upload struct {
	io.ReadCloser
	closed, failed atomic.Bool
}

// watchUpload wraps the body of req, or returns nil. It leaves alone files and
// bodies that can be rewound, which seldom fail, and which net/http sends faster
// if it can see their types.
func watchUpload(req *http.Request) *upload {
	if _, isFile := req.Body.(*os.File); isFile || !hasBody(req) || req.GetBody != nil {
		return nil
	}
	u := &upload{ReadCloser: req.Body}
	req.Body = u
	return u
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	// net/http closes the body when the connection fails, which fails a Read too.
	if err != nil && err != io.EOF && !u.closed.Load() {
		u.failed.Store(true)
	}
	return n, err
}

func (u *upload) Close() error {
	u.closed.Store(true)
	return u.ReadCloser.Close()
}
