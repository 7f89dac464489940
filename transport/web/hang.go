package web

import (
	"context"
	"errors"
	"sync"
	"time"
)

// hangWatch notices a request that ends while its handler is keeping the client
// waiting. It does not rely on the handler to return, since a hung one may not.
type hangWatch struct {
	ctx     context.Context
	waiting stallClock

	slow     *time.Timer    // starts the watch on ctx
	starting sync.WaitGroup // until slow's function has returned
	unwatch  func() bool    // nil unless slow has fired
	watching sync.WaitGroup // until the watch has reported or is stopped
	panicked any            // what user code raised during that report

	decide sync.Once
	hung   bool
}

// start watches a request's context until stop, and reports to o if it ends in
// a hang.
func (h *hangWatch) start(ctx context.Context, o *responseObserver) {
	h.ctx = ctx
	h.waiting.start()
	// Watching a context costs several allocations, so only a slow request does.
	h.starting.Add(1)
	h.slow = time.AfterFunc(stallAfter, func() {
		defer h.starting.Done()
		h.watch(o)
	})
}

func (h *hangWatch) watch(o *responseObserver) {
	if h.ctx.Err() != nil {
		h.decide.Do(func() {}) // the client left too soon for the handler to count as hung
		return
	}
	h.watching.Add(1)
	h.unwatch = context.AfterFunc(h.ctx, func() {
		defer h.watching.Done()
		// A report runs the breaker's callbacks. A panic here would end the
		// process, so stop raises it on the request's goroutine instead.
		defer func() { h.panicked = recover() }()
		if err := h.err(); err != nil {
			o.report(err)
		}
	})
}

func (h *hangWatch) stop() {
	if h.slow.Stop() {
		return
	}
	h.starting.Wait()
	if h.unwatch != nil && h.unwatch() {
		h.watching.Done()
	}
	h.watching.Wait()
	if h.panicked != nil {
		panic(h.panicked)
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
