package record

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/telemetry"
)

// Meter holds the instruments that all components share.
type Meter struct {
	meter    metric.Meter
	attempts metric.Int64Counter
	waits    metric.Float64Histogram
	refusals metric.Int64Counter
	state    metric.Int64Gauge
}

// secondsBuckets reach from a loopback round trip to the longest wait that a
// server may ask for.
var secondsBuckets = metric.WithExplicitBucketBoundaries(
	0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 600)

// NewMeter creates the instruments in mp. It returns nil if mp is nil.
func NewMeter(mp metric.MeterProvider) *Meter {
	if mp == nil {
		return nil
	}
	m := &Meter{meter: mp.Meter(telemetry.ScopeName, metric.WithSchemaURL(semconv.SchemaURL))}
	var errs [4]error
	m.attempts, errs[0] = m.meter.Int64Counter("holdfast.retry.attempts", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts that have ended. Failed ones have error.type."))
	m.waits, errs[1] = m.meter.Float64Histogram("holdfast.retry.wait", metric.WithUnit("s"), secondsBuckets,
		metric.WithDescription("Waits chosen after a failed attempt."))
	m.refusals, errs[2] = m.meter.Int64Counter("holdfast.refusals", metric.WithUnit("{call}"),
		metric.WithDescription("Calls that a limiter, a breaker or a bulkhead turned away, or a budget did not let retry."))
	m.state, errs[3] = m.meter.Int64Gauge("holdfast.breaker.state",
		metric.WithDescription("A breaker's state: 0 closed, 1 open, 2 half-open."))
	if err := errors.Join(errs[:]...); err != nil {
		otel.Handle(err)
		return NewMeter(noop.NewMeterProvider())
	}
	return m
}

// labels returns the source's identity and more as a metric's attributes.
func (s *Source) labels(more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append(s.identity(len(more)), more...)...))
}

// Refusals counts the calls that a limiter, a breaker or a bulkhead turns away.
// They can be very frequent, so counting one allocates nothing.
type Refusals struct {
	labels []metric.AddOption
}

// NewRefusals prepares to count the refusals of s.
func NewRefusals(s *Source) Refusals {
	return Refusals{[]metric.AddOption{s.labels()}}
}

// Add counts one refusal by s.
func (r Refusals) Add(ctx context.Context, s *Source) {
	s.meter().refusals.Add(ctx, 1, r.labels...)
}

// CountOverBudget counts a retry that the call's budget refused. A budget has no
// name, so the refusal has the call's.
func (c *Call) CountOverBudget() {
	budget := Source{Name: c.Source.Name, Component: telemetry.ComponentBudget}
	c.Source.meter().refusals.Add(c.ctx, 1, budget.labels())
}

// countAttempt records an attempt's metrics.
func (c *Call) countAttempt(r *Result) {
	ctx, s, m := c.ctx, c.Source, c.Source.meter()
	if m.attempts.Enabled(ctx) {
		if r.Err == nil {
			m.attempts.Add(ctx, 1, c.cachedOptions().success...)
		} else {
			m.attempts.Add(ctx, 1, s.labels(errorType(r.Err)))
		}
	}
	if r.Wait.Source != "" && m.waits.Enabled(ctx) {
		m.waits.Record(ctx, r.Wait.Chosen.Seconds(), s.labels(telemetry.WaitSourceKey.String(string(r.Wait.Source))))
	}
}
