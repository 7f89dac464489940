package observe

import (
	"sync"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// quietPeriod is the least time between two reports of one kind.
const quietPeriod = 30 * time.Second

// Reports tells the error handler of outages, losses and warnings, without
// flooding it.
type Reports struct {
	worker     *worker.Worker
	name, noun string

	outages  outages
	losses   ledger.Losses
	nextLoss time.Time

	mu          sync.Mutex
	nextWarning time.Time
}

// Warn reports err, unless another warning was reported lately. It is safe for
// concurrent use.
func (r *Reports) Warn(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := time.Now(); !now.Before(r.nextWarning) && !r.worker.Overloaded() {
		r.nextWarning = now.Add(quietPeriod)
		r.report(err)
	}
}

// Lost adds a loss to the next report. Losses are added up, never skipped.
func (r *Reports) Lost(loss ledger.Loss) { r.losses.Add(loss) }

// Publish sends the reports that are due, and returns when more will be, or
// zero. Once the exporter has stopped, losses are due at once.
func (r *Reports) Publish(health backend.Health, queued int64, stopped bool, now time.Time) (next time.Time) {
	if r.worker.Overloaded() {
		return now.Add(quietPeriod)
	}
	next, outage := r.outages.due(health, queued, now)
	if outage != nil {
		r.report(outage)
	}

	switch {
	case !r.losses.Any():
	case stopped || !now.Before(r.nextLoss):
		r.report(r.losses.Err(r.noun))
		r.losses, r.nextLoss = ledger.Losses{}, now.Add(quietPeriod)
	case next.IsZero() || r.nextLoss.Before(next):
		next = r.nextLoss
	}
	return next
}

func (r *Reports) report(err error) {
	r.worker.Post(func() { otel.Handle(Named(r.name, err)) })
}
