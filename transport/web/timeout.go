package web

import (
	"context"
	"io"
	"net/http"

	"github.com/holdfast/holdfast/internal/timeout"
)

// roundTripWithin sends req, whose context timer cancels if the response's headers
// take too long. caller is the context from which that one was made.
func roundTripWithin(caller context.Context, timer *timeout.Timer, base http.RoundTripper, req *http.Request) (*http.Response, error) {
	resp, err := base.RoundTrip(req)
	if timer == nil {
		return resp, err
	}
	if late := timer.Stop(); late != nil {
		// A response that arrived in the same instant has lost its context, and
		// could not be read.
		if err == nil && resp != nil && resp.Body != nil {
			resp.Body.Close()
		}
		resp, err = nil, late
	}
	if resp != nil && resp.Request != nil {
		// Callers go on using this request's context, as for the next page of a list.
		resp.Request = resp.Request.WithContext(caller)
	}
	if err != nil || resp == nil || !bodyFollows(req, resp) {
		timer.Release()
	} else {
		resp.Body = &releasingBody{resp.Body, timer.Release}
	}
	return resp, err
}

// releasingBody keeps an attempt's context alive until the body has ended.
type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b *releasingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.release()
	}
	return n, err
}

func (b *releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
