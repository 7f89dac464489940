package delivery

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// ownRequestBytes is about the size of a request of gaps, or of a canary.
const ownRequestBytes = 1 << 10

// ownRequests sends what is no batch: it is not counted, makes no spans, and cannot be
// lost. It is used under the lock, and each request has a goroutine.
type ownRequests struct {
	monitor      *monitor
	destinations *backend.Group
	router       *router
	life         context.Context
	inFlight     map[*ownRequest]struct{}
	// completed hears of each request that was not canceled.
	completed func()
}

type ownRequest struct {
	started  time.Time
	cancel   context.CancelFunc
	canceled bool
}

// start sends what build returns, which is called without the lock. judge is given the
// result, also of a request that was canceled.
func (o *ownRequests) start(route backend.Route, items int, build func() []byte, now time.Time, judge func(*wire.Result, time.Time) backend.Judgment) {
	permit := o.destinations.Acquire(route, backend.Size{Items: items, Bytes: ownRequestBytes}, now)
	ctx, cancel := context.WithDeadline(selftrace.Request(o.life, true), permit.TimesOut)
	r := &ownRequest{started: now, cancel: cancel}
	o.inFlight[r] = struct{}{}
	o.router.transitions(route, observe.Untraced())
	go func() {
		result := attempt(ctx, route.To, permit, wire.Request{Data: build()})
		cancel()
		o.monitor.update(func(now time.Time) {
			delete(o.inFlight, r)
			judgment := judge(&result, now)
			if r.canceled && interrupted(&result) {
				route.To.Cancel(permit, now)
				return
			}
			route.To.Complete(permit, &result, judgment, now)
			o.router.transitions(route, observe.Untraced())
			o.router.review(route, &result, observe.Untraced(), now)
			o.completed()
		})
	}()
}

// cancelBefore cancels the requests that started no later than t.
func (o *ownRequests) cancelBefore(t time.Time) {
	for r := range o.inFlight {
		if !r.started.After(t) {
			r.canceled = true
			r.cancel()
		}
	}
}

func (o *ownRequests) idle() bool { return len(o.inFlight) == 0 }
