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
	"time"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
	"github.com/holdfast/holdfast/transport/otlp/internal/worker"
)

// Config is an observer's settings.
type Config struct {
	Signal *encode.Signal
	Source record.Source
	// MaxAttempts is the policy's limit, or zero.
	MaxAttempts int
	// QueueBytes is the queue's limit, of which a share is added for the
	// exporters' own spans.
	QueueBytes int64
}

// An Observer records what one exporter does.
type Observer struct {
	Spans   *Spans
	Counts  *Counts
	Reports *Reports

	signal *encode.Signal
	// Spans have a worker apart, so that a span processor that is stuck does
	// not silence the error handler.
	spanWorker, reportWorker worker.Worker
}

// New returns an observer that can take reports. Call Start before the rest.
func New(cfg Config) *Observer {
	o := &Observer{signal: cfg.Signal}
	o.Reports = &Reports{worker: &o.reportWorker, name: cfg.Source.Name, noun: cfg.Signal.Noun}
	o.Counts = &Counts{worker: &o.reportWorker, source: &cfg.Source}
	o.Spans = &Spans{worker: &o.spanWorker, source: &cfg.Source, maxAttempts: cfg.MaxAttempts, ownLimit: max(cfg.QueueBytes/16, minOwnBytes)}
	return o
}

// Start creates the metrics, which ask backlog for what is queued. It calls the
// application's meter provider, so no lock may be held.
func (o *Observer) Start(backlog func() record.Backlog) {
	source := o.Counts.source
	source.BreakerState(circuit.Closed)
	metrics := record.NewExporter(source, o.signal.Kind, o.signal.Unit, backlog)
	o.Counts.metrics, o.Spans.metrics = metrics, metrics
}

// Transitions records what a breaker did because of a request for cause, which
// is nil if a flush was the cause.
func (o *Observer) Transitions(transitions []circuit.Transition, cause *Batch) {
	for _, t := range transitions {
		o.Counts.breakerState(t.To)
		o.Spans.transition(t, cause)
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
