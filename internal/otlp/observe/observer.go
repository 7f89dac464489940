// Package observe turns delivery's events into spans, metrics and reports to
// the error handler, and keeps those from feeding back without end.
//
// Its methods are called under the pipeline's lock. So none of them runs the
// application's code: they hand that to workers, with the events' true times.
// Ending a span may even re-enter the exporter, through a processor that holds
// its own lock while an export call waits.
package observe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/worker"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// Config is an observer's settings.
type Config struct {
	Signal *encode.Signal
	Source record.Source
	// Destinations are in order of preference.
	Destinations []Destination
	// MaxAttempts is the policy's limit, or zero.
	MaxAttempts int
	// QueueBytes is the queue's limit, of which a share is added for the
	// exporters' own spans.
	QueueBytes int64
	Forecast   ForecastFunc
}

// A Destination is how one of an exporter's destinations is shown.
type Destination struct {
	Name string
	// Server holds its address, as attributes.
	Server []attribute.KeyValue
}

// An Observer records what one exporter does.
type Observer struct {
	Spans   *Spans
	Counts  *Counts
	Reports *Reports

	cfg Config
	// Spans have a worker apart, so that a span processor that is stuck does
	// not silence the error handler.
	spanWorker, reportWorker worker.Worker
}

// New returns an observer that can take reports. Call Start before the rest.
func New(cfg Config) *Observer {
	o := &Observer{cfg: cfg}
	o.Reports = &Reports{worker: &o.reportWorker, name: cfg.Source.Name, noun: cfg.Signal.Noun}
	o.Reports.outages = outages{noun: cfg.Signal.Noun, forecast: cfg.Forecast, throttle: &o.Reports.throttle}
	o.Counts = &Counts{worker: &o.reportWorker}
	o.Spans = &Spans{worker: &o.spanWorker, source: &o.cfg.Source, maxAttempts: cfg.MaxAttempts, ownLimit: max(cfg.QueueBytes/16, minOwnBytes)}
	for i, d := range cfg.Destinations {
		traced := tracedDestination{name: d.Name, breaker: cfg.Source}
		if len(cfg.Destinations) > 1 {
			traced.attributes = append(slices.Clip(d.Server), telemetry.DestinationKey.String(d.Name))
			traced.breaker.Attributes = slices.Concat(cfg.Source.Attributes, traced.attributes)
		}
		if i > 0 {
			traced.breaker.Name += "." + d.Name
		}
		o.Spans.destinations = append(o.Spans.destinations, traced)
	}
	return o
}

// Start creates the metrics, which ask backlog for what is queued. It calls the
// application's meter provider, so no lock may be held.
func (o *Observer) Start(backlog func() record.Backlog) {
	for i := range o.Spans.destinations {
		o.Spans.destinations[i].breaker.BreakerState(circuit.Closed)
	}
	metrics := record.NewExporter(&o.cfg.Source, o.cfg.Signal.Kind, o.cfg.Signal.Unit, backlog)
	o.Counts.metrics, o.Spans.metrics = metrics, metrics
}

// Transitions records what a destination's breaker did because of a request for
// cause, which is nil if a flush was the cause.
func (o *Observer) Transitions(destination int, transitions []circuit.Transition, cause *Batch) {
	for _, t := range transitions {
		d := &o.Spans.destinations[destination]
		o.Counts.breakerState(&d.breaker, t.To)
		o.Spans.transition(d, t, cause)
	}
}

// Switched records a change from one destination to another, likewise. failure is the
// latest of the one that was left, if that is why.
func (o *Observer) Switched(from, to int, reason string, failure error, cause *Batch, now time.Time) {
	o.Spans.switched(from, to, record.Switch{Reason: reason, At: now, Cause: failure}, cause)
	if failure != nil {
		names := o.cfg.Destinations
		o.Reports.Warn("switch", fmt.Errorf("sending to %s, because %s is %s: %w", names[to].Name, names[from].Name, reason, failure))
	}
}

// CatchUp waits until the events so far are recorded, or ctx ends. It is called
// without the lock.
func (o *Observer) CatchUp(ctx context.Context) {
	o.spanWorker.CatchUp(ctx)
	o.reportWorker.CatchUp(ctx)
}

// Close records what remains, and is called without the lock. The workers run
// the application's code, so each gets one grace period and no more. That goes
// for the meter too, which waits for the application's callbacks before it lets
// go of the exporter's.
func (o *Observer) Close() {
	noLonger, cancel := context.WithDeadline(context.Background(), time.Time{})
	defer cancel()
	o.spanWorker.Close(noLonger)
	o.reportWorker.Post(o.Counts.metrics.Close)
	o.reportWorker.Close(noLonger)
}

// Named puts an exporter's name before err, unless that is nil.
func Named(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("holdfast: %s: %w", name, err)
}
