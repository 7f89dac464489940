package web

import (
	"io"
	"net/http"

	"github.com/holdfast/holdfast/internal/timeout"
)

// roundTripWithin sends req, and cancels it if the response's headers take longer
// than limit.
func roundTripWithin(limit timeout.Limit, base http.RoundTripper, req *http.Request) (*http.Response, error) {
	if limit <= 0 {
		return base.RoundTrip(req)
	}
	ctx, stop, release := limit.Start(req.Context())
	resp, err := base.RoundTrip(req.WithContext(ctx))
	if late := stop(); late != nil {
		// A response that arrived in the same instant has lost its context, and
		// could not be read.
		if err == nil && resp != nil && resp.Body != nil {
			resp.Body.Close()
		}
		resp, err = nil, late
	}
	if resp != nil && resp.Request != nil {
		// Callers go on using this request's context, as for the next page of a list.
		resp.Request = resp.Request.WithContext(req.Context())
	}
	if err != nil || resp == nil || !bodyFollows(req, resp) {
		release()
	} else {
		resp.Body = &releasingBody{resp.Body, release}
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
