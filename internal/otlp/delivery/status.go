package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/journal"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/ledger/forecast"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// A reporter describes a pipeline, to its user and to the error handler. Its exported
// methods are the Pipeline's, and take the lock. The others are used under it.
type reporter struct {
	monitor      *monitor
	queue        *queue
	scheduler    *schedule.Scheduler
	usage        *store.Usage
	rejects      *store.Rejects
	destinations *backend.Group
	admission    *admission
	sender       *sender
	ledger       *ledger.Ledger
	forecaster   *forecast.Forecaster
	reports      *observe.Reports
	journals     *journal.Client
	history      ledger.History
	name         string
	noQueue      bool
	// life ends when sending stops for good.
	life context.Context
}

// sample notes the present state, for the history and the forecast.
func (r *reporter) sample(now time.Time) {
	r.history.Record(r.ledger, now)
	if errors.Is(r.admission.refusing(now), ErrSpoolFull) {
		r.forecaster.Overflowed(telemetry.LimitSize, now)
	}
	counts, health := r.ledger.Counts(), r.destinations.Health()
	memory, disk := r.usage.Used()
	queued, oldest := counts.Queued, r.usage.Oldest()
	// Deferred data is no backlog, since no pace would clear it.
	if deferred, _, _ := r.scheduler.Deferred(); deferred > 0 && !health.Failing {
		if queued -= deferred; !r.scheduler.Behind() {
			oldest = r.scheduler.OldestInLine()
		}
	}
	r.forecaster.Observe(forecast.Sample{
		Taken: r.ledger.Taken(), TakenBytes: r.queue.takenBytes, Answered: counts.Delivered + counts.Rejected,
		Queued: queued, Bytes: memory + disk, Oldest: oldest,
		Failing: health.Failing, HintEnds: health.HintEnds, Latency: r.destinations.Latency(), ReplayRate: r.scheduler.ReplayRate(now),
	}, now)
}

// publish follows every change. It sends the reports that are due, and returns when
// more will be.
func (r *reporter) publish(now time.Time) time.Time {
	r.sample(now)
	c := r.destinations.Condition()
	return r.reports.Publish(observe.Condition{
		Failing: c.Failing, Since: c.Since, Failures: c.Failures, Cause: c.Cause, RefusesAll: c.RefusesAll,
		Queued: r.ledger.Counts().Queued, Stopped: r.life.Err() != nil,
	}, now)
}

// forecast is an observe.ForecastFunc. Call sample first.
func (r *reporter) forecast(now time.Time) (_ telemetry.Queue, _ telemetry.Forecast, premature bool) {
	if r.noQueue || errors.Is(r.admission.refusing(now), ErrSpoolUnwritable) {
		return telemetry.Queue{}, telemetry.Forecast{}, false
	}
	queue, limits := r.usage.Describe()
	return queue, r.forecaster.Forecast(limits, now), queue.Bytes > 0 && r.forecaster.Premature(limits, now)
}

// backlog gives the metrics what is queued. It takes the lock.
func (r *reporter) backlog() (b record.Backlog) {
	r.monitor.locked(func(time.Time) {
		b.Items, b.Oldest = r.ledger.Counts().Queued, r.usage.Oldest()
		b.Deferred, _, _ = r.scheduler.Deferred()
		b.RefusesAll, b.MaxRequestItems, b.MaxRequestBytes = r.destinations.Health().RefusesAll, r.destinations.Limit().Items, r.destinations.Limit().Bytes
		b.MemoryBytes, b.DiskBytes = r.usage.Used()
		b.MemoryLimit, b.DiskLimit = r.usage.Limits()
		b.Stranded = r.usage.Stranded().Items()
	})
	return b
}

// Stats returns the ledger's counts.
func (r *reporter) Stats() (items telemetry.Items) {
	r.monitor.locked(func(time.Time) { items = r.ledger.Counts() })
	return items
}

// Status returns the pipeline's present state.
func (r *reporter) Status() (status telemetry.Status) {
	var losses ledger.Losses
	r.monitor.locked(func(now time.Time) {
		r.sample(now)
		stopped := r.life.Err() != nil
		status, losses = r.destinations.Status(stopped, now), r.ledger.Lost()
		status.Name, status.Items, status.SetAside, status.Target = r.name, r.ledger.Counts(), r.rejects.Describe(), r.usage.Target()
		if status.State == telemetry.StateFailing && status.NextTry.IsZero() && r.sender.resumes.After(now) {
			status.NextTry, status.WaitSource = r.sender.resumes, telemetry.WaitCurve // the data waits, and not the destination
		}
		var refusal error
		if status.Deferred.Items, status.Deferred.Since, refusal = r.scheduler.Deferred(); refusal != nil {
			status.Deferred.Message, status.Deferred.Reason = record.NotedMessage(refusal), record.ErrorType(refusal)
		}
		var forecast telemetry.Forecast
		if status.Queue, forecast, _ = r.forecast(now); !stopped {
			status.Forecast, status.Stranded = forecast, r.usage.Stranded()
		}
	})
	status.Losses, status.Crash = losses.Describe(), r.journals.LastCrash()
	return status
}

// History returns the pipeline's last hour.
func (r *reporter) History() (history telemetry.History) {
	r.monitor.locked(func(now time.Time) {
		r.sample(now)
		history = r.history.Snapshot()
	})
	return history
}

// HintEnds returns the end of the pause that the backend last asked for.
func (r *reporter) HintEnds() (ends time.Time) {
	r.monitor.locked(func(time.Time) { ends = r.destinations.Health().HintEnds })
	return ends
}

// Refusing returns why SpoolOrRefuse is turning batches away, or nil if it is not.
func (r *reporter) Refusing() (err error) {
	r.monitor.locked(func(now time.Time) { err = r.admission.refusing(now) })
	return err
}
