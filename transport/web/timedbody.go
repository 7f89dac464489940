package web

import (
	"io"
	"math"
	"net/http"
	"reflect"
)

// serverDrainBytes is the most that net/http reads of a body which the handler
// has left unread.
const serverDrainBytes = 256 << 10

var maxBytesType = reflect.TypeOf(http.MaxBytesReader(nil, nil, 0))

// timedBody is a request's body that stops a clock while the handler waits for
// the client, so that a slow upload cannot open the breaker.
type timedBody struct {
	io.ReadCloser
	waiting   *stallClock
	installed io.ReadCloser // what the handler was given as the body
}

func (b *timedBody) Read(p []byte) (int, error) {
	b.waiting.stop()
	defer b.waiting.start()
	return b.ReadCloser.Read(p)
}

// install returns the request to give the handler, whose body b times.
//
// That is r itself where possible, because outer middleware and the server read
// what handlers store there. But in two cases an HTTP/1.1 server must recognise
// the type of r.Body, or it holds back an early answer until the upload arrives.
func (b *timedBody) install(r *http.Request, waiting *stallClock) *http.Request {
	if r.ContentLength == 0 || !hasBody(r) {
		return r
	}
	b.ReadCloser, b.waiting, b.installed = r.Body, waiting, b
	if reflect.TypeOf(r.Body) == maxBytesType {
		// ParseForm lifts its own limit of 10 MB only for a body of this type.
		b.installed = http.MaxBytesReader(nil, b, math.MaxInt64)
	}
	if r.ProtoMajor == 1 && (r.ContentLength >= serverDrainBytes || r.Header.Get("Expect") != "") {
		r = r.WithContext(r.Context()) // a shallow copy
	}
	r.Body = b.installed
	return r
}

// uninstall undoes install once the handler is done. given is what install
// returned for r.
func (b *timedBody) uninstall(r, given *http.Request) {
	if b.installed == nil {
		return
	}
	if given != r {
		// The server removes the files of MultipartForm, and tracing reads Pattern.
		r.Pattern, r.Form, r.PostForm, r.MultipartForm = given.Pattern, given.Form, given.PostForm, given.MultipartForm
	}
	if given.Body != b.installed {
		r.Body = given.Body // the handler's own replacement
	} else if given == r {
		r.Body = b.ReadCloser
	}
}
