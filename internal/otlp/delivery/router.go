package delivery

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// A router tells the scheduler, the export calls and the observer what happens to the
// destinations. In its methods, cause is the batch whose request brought that about, if any.
// It is used under the lock.
type router struct {
	destinations *backend.Group
	scheduler    *schedule.Scheduler
	intake       *intake
	observer     *observe.Observer
}

// transitions records what the breaker of the route's destination has done.
func (r *router) transitions(route backend.Route, cause *observe.Batch) {
	r.observer.Transitions(route.Index, route.To.TakeTransitions(), cause)
}

// review acts on what a result has shown of the destinations.
func (r *router) review(route backend.Route, result *wire.Result, cause *observe.Batch, now time.Time) {
	if sw, ok := r.destinations.Update(route, result, now); ok {
		r.switched(sw, cause, now)
	}
	if r.destinations.Health().Failing {
		r.scheduler.Outage(now)
		r.intake.wakeAll()
	} else {
		r.scheduler.CatchUp(now)
	}
}

// hurry ends every wait but the one that the backend asked for.
func (r *router) hurry(now time.Time) {
	r.scheduler.Hurry()
	for i, d := range r.destinations.Usable {
		d.Hurry(now)
		r.observer.Transitions(i, d.TakeTransitions(), nil)
	}
}

// abandon turns to a spare destination, if there is one.
func (r *router) abandon(now time.Time) {
	if sw, ok := r.destinations.Abandon(now); ok {
		r.switched(sw, nil, now)
	}
}

// switched sends the backlog to another destination at once.
func (r *router) switched(sw backend.Switch, cause *observe.Batch, now time.Time) {
	r.observer.Switched(sw.From, sw.To, sw.Reason, sw.Cause, cause, now)
	r.scheduler.Hurry()
	if sw.Reason != backend.Recovered {
		r.destinations.ExpectBacklog()
	}
}
