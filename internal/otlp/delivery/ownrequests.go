package delivery

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// ownRequests sends what is no batch: it is not counted, makes no spans, and cannot be
// lost. It is used under the lock, and each request has a goroutine.
type ownRequests struct {
	monitor      *monitor
	destinations *backend.Group
	router       *router
	life         context.Context
	inFlight     map[*request]struct{}
}

// start sends what build returns, which is called without the lock. judge is given the
// result, also of a request that was canceled.
func (o *ownRequests) start(route backend.Route, build func() []byte, now time.Time, judge func(*wire.Result, time.Time) backend.Judgment) {
	r := &request{route: route, permit: o.destinations.Acquire(route, 0, now)} // too small for flow control
	ctx := r.context(o.life)
	o.inFlight[r] = struct{}{}
	o.router.transitions(route, observe.Untraced())
	go func() {
		result := r.attempt(ctx, wire.Request{Data: build()})
		r.cancel()
		o.monitor.update(func(now time.Time) {
			delete(o.inFlight, r)
			judgment := judge(&result, now)
			if r.interrupted(&result) {
				route.To.Cancel(r.permit, now)
				return
			}
			route.To.Complete(r.permit, &result, judgment, now)
			o.router.transitions(route, observe.Untraced())
			o.router.review(route, &result, observe.Untraced(), now)
		})
	}()
}

// cancelBefore cancels the requests that started no later than t.
func (o *ownRequests) cancelBefore(t time.Time) {
	for r := range o.inFlight {
		if !r.permit.Started.After(t) {
			r.abort()
		}
	}
}

func (o *ownRequests) idle() bool { return len(o.inFlight) == 0 }
