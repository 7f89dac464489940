package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/timeout"
)

// progressBytes is the most that is read of an upload at a time. HTTP/2 would take
// up to 512 KiB, which on a slow link looks like no progress.
const progressBytes = 32 << 10

// upload follows the sending of one attempt's body. Each read is progress, which
// restarts the attempt's timeout and the breaker's limit on slow calls.
type upload struct {
	permit breaker.Permit
	timer  *timeout.Timer

	// failed says that the body's source failed, as it does in a proxy whose own
	// client leaves. net/http returns that error as it is, so nothing else tells it
	// from the network's.
	failed atomic.Bool
	// stalled says that the source is being waited for, or was when the attempt ended.
	stalled atomic.Bool
}

// caused reports whether the body's source, and not the server, is to blame for err.
func (u *upload) caused(err error) bool {
	return u.failed.Load() || u.stalled.Load() && errors.Is(err, context.DeadlineExceeded)
}

// watch wraps the body of req, and any that net/http gets to resend it.
func (u *upload) watch(req *http.Request) {
	// net/http sends a small body in one packet with the headers, if it can see that
	// the body is in memory.
	if _, inMemory := req.Body.(io.WriterTo); inMemory && req.ContentLength > 0 && req.ContentLength <= progressBytes {
		return
	}
	ctx := req.Context()
	req.Body = &uploadBody{ReadCloser: req.Body, upload: u, ctx: ctx}
	if getBody := req.GetBody; getBody != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := getBody()
			if err != nil {
				return nil, err
			}
			return &uploadBody{ReadCloser: body, upload: u, ctx: ctx}, nil
		}
	}
}

type uploadBody struct {
	io.ReadCloser
	*upload
	ctx    context.Context
	closed atomic.Bool
}

func (b *uploadBody) Read(p []byte) (int, error) {
	b.timer.Restart()
	b.setStalled(true)
	b.permit.Pause()
	n, err := b.ReadCloser.Read(p[:min(len(p), progressBytes)])
	b.permit.Resume()
	b.setStalled(false)
	b.timer.Restart()
	// net/http closes the body when the connection fails, which fails a Read too.
	if err != nil && err != io.EOF && !b.closed.Load() {
		b.failed.Store(true)
	}
	return n, err
}

func (b *uploadBody) setStalled(stalled bool) {
	if b.ctx.Err() == nil {
		b.stalled.Store(stalled)
	}
}

func (b *uploadBody) Close() error {
	b.closed.Store(true)
	return b.ReadCloser.Close()
}
