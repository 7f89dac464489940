package delivery

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/ledger/forecast"
	"github.com/holdfast/holdfast/telemetry"
)

// An outlook follows the queue over time, for its history and its forecast. It is
// used under the lock.
type outlook struct {
	queue        *queue
	destinations *backend.Group
	admission    *admission
	history      ledger.History
	noQueue      bool
}

// sample notes the present state. It follows every change.
func (o *outlook) sample(now time.Time) {
	o.history.Record(o.queue.ledger, now)
	if errors.Is(o.admission.refusing(now), ErrSpoolFull) {
		o.queue.forecaster.Overflowed(telemetry.LimitSize, now)
	}
	counts, active := o.queue.ledger.Counts(), o.destinations.Active()
	o.queue.forecaster.Observe(forecast.Sample{
		Taken: o.queue.ledger.Taken(), TakenBytes: o.queue.takenBytes, Answered: counts.Delivered + counts.Rejected,
		Queued: counts.Queued, Oldest: o.queue.store.Oldest(),
		Failing: active.Health().Failing, HintEnds: active.Health().HintEnds, Latency: active.Latency(),
	}, now)
}

// expected is an observe.Outlook. Call sample first.
func (o *outlook) expected(now time.Time) (_ telemetry.Queue, _ telemetry.Forecast, premature bool) {
	if o.noQueue || errors.Is(o.admission.refusing(now), ErrSpoolUnwritable) {
		return telemetry.Queue{}, telemetry.Forecast{}, false
	}
	queue, limits := o.queue.store.Describe()
	return queue, o.queue.forecaster.Forecast(limits, now), queue.Bytes > 0 && o.queue.forecaster.Premature(limits, now)
}
