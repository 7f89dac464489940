package observe

import (
	"time"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// The kinds of report that are not warnings.
const lossKind, outageKind, reviewKind = "loss", "outage", "review"

// Reports tells the error handler of outages, losses and warnings, without
// flooding it.
type Reports struct {
	worker     *worker.Worker
	name, noun string
	throttle   Throttle
	outages    outages
	losses     ledger.Losses
}

// Warn reports err, unless a warning of that kind was reported lately. It is safe for
// concurrent use.
func (r *Reports) Warn(kind string, err error) {
	if !r.worker.Overloaded() && r.throttle.Allow(kind, time.Now()) > 0 {
		r.report(err)
	}
}

// Lost adds a loss to the next report. Losses are added up, never skipped.
func (r *Reports) Lost(loss ledger.Total) { r.losses.Add(loss) }

// Publish sends the reports that are due, and returns when more will be, or
// zero. Once the exporter has stopped, losses are due at once.
func (r *Reports) Publish(c Condition, now time.Time) (next time.Time) {
	if r.worker.Overloaded() {
		return now.Add(QuietPeriod)
	}
	next, outage := r.outages.due(c, now)
	if outage != nil {
		r.report(outage)
	}
	if len(r.losses) == 0 {
		return next
	}
	if c.Stopped || r.throttle.Allow(lossKind, now) > 0 {
		r.report(r.losses.Err(r.noun))
		r.losses = nil
	} else if nextLoss := r.throttle.Next(lossKind); next.IsZero() || nextLoss.Before(next) {
		next = nextLoss
	}
	return next
}

func (r *Reports) report(err error) {
	r.worker.Post(func() { otel.Handle(Named(r.name, err)) })
}
