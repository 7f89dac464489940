package web

import (
	"io"
	"math"
	"net/http"
	"reflect"
	"sync/atomic"
)

var maxBytesType = reflect.TypeOf(http.MaxBytesReader(nil, nil, 0))

// A pauser is told when a request waits for its client, and when that wait ends.
type pauser interface {
	Pause()
	Resume()
}

// requestBody pauses a guard while the handler waits for the client, and
// notes whether the upload failed.
type requestBody struct {
	io.ReadCloser
	guard     pauser
	installed io.ReadCloser // what the handler was given as the body
	failed    atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.guard.Pause()
	defer b.guard.Resume()
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		b.failed.Store(true)
	}
	return n, err
}

// Close pauses too, because over HTTP/1.1 it reads the rest of the body.
func (b *requestBody) Close() error {
	b.guard.Pause()
	defer b.guard.Resume()
	return b.ReadCloser.Close()
}

// install makes b the body of given, a copy of the server's request. An HTTP/1.1
// server must recognise the type of its own request's body, or it holds back an
// early answer until the upload arrives.
func (b *requestBody) install(given *http.Request, guard pauser) {
	if given.ContentLength == 0 || !hasBody(given) {
		return
	}
	b.ReadCloser, b.guard, b.installed = given.Body, guard, b
	if reflect.TypeOf(given.Body) == maxBytesType {
		// ParseForm lifts its own limit of 10 MB only for a body of this type.
		b.installed = http.MaxBytesReader(nil, b, math.MaxInt64)
	}
	given.Body = b.installed
}

// copyBack gives r what the handler stored in its copy. The server removes the
// files of MultipartForm, and tracing reads Pattern.
func (b *requestBody) copyBack(r, given *http.Request) {
	r.Pattern, r.Form, r.PostForm, r.MultipartForm = given.Pattern, given.Form, given.PostForm, given.MultipartForm
	if b.installed != nil && given.Body != b.installed {
		r.Body = given.Body
	}
}
