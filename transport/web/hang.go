package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// hangWatch notices a request that ends while its handler is keeping the client
// waiting. It does not rely on the handler to return, since a hung one may not.
type hangWatch struct {
	ctx     context.Context
	req     *http.Request
	body    timedBody
	waiting stallClock

	slow     *time.Timer
	arming   sync.WaitGroup
	unwatch  func() bool // nil unless slow has fired
	watching sync.WaitGroup

	decide sync.Once
	hung   bool
}

// start watches r until stop, and reports to o if it ends in a hang.
func (h *hangWatch) start(r *http.Request, o *responseObserver) {
	h.ctx, h.req = r.Context(), r
	h.waiting.start()
	if r.ContentLength != 0 && hasBody(r) {
		// The body is replaced in r itself. A copy of r would hide the route and
		// the multipart files that handlers store there from outer middleware and
		// from the server.
		h.body = timedBody{r.Body, &h.waiting}
		r.Body = &h.body
	}
	// Watching a context costs several allocations, so only a slow request does.
	h.arming.Add(1)
	h.slow = time.AfterFunc(stallAfter, func() {
		defer h.arming.Done()
		h.watch(o)
	})
}

func (h *hangWatch) watch(o *responseObserver) {
	if h.ctx.Err() != nil {
		h.decide.Do(func() {}) // the client left too soon for a hang
		return
	}
	h.watching.Add(1)
	h.unwatch = context.AfterFunc(h.ctx, func() {
		defer h.watching.Done()
		if err := h.err(); err != nil {
			o.report(err)
		}
	})
}

func (h *hangWatch) stop() {
	if !h.slow.Stop() {
		h.arming.Wait()
		if h.unwatch != nil && h.unwatch() {
			h.watching.Done()
		}
		h.watching.Wait()
	}
	if h.body.ReadCloser != nil {
		h.req.Body = h.body.ReadCloser // the server looks at its type to decide on reusing the connection
	}
}

// err returns the failure, if the request has ended in a hang. That is decided
// as it ends, so a slow handler is not blamed for a client that left at once.
func (h *hangWatch) err() error {
	err := h.ctx.Err()
	if err == nil {
		return nil
	}
	h.decide.Do(func() { h.hung = h.waiting.stalled() })
	switch {
	case !h.hung:
		return nil
	case errors.Is(err, context.Canceled):
		return ErrStalled
	default:
		return err
	}
}

// timedBody stops the clock while the handler waits for the client, so that a
// slow upload cannot open the breaker.
type timedBody struct {
	io.ReadCloser
	waiting *stallClock
}

func (b *timedBody) Read(p []byte) (int, error) {
	b.waiting.stop()
	defer b.waiting.start()
	return b.ReadCloser.Read(p)
}
