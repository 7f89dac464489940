//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
)

// A refusal is a backlog of metrics of which Prometheus refuses a part. Its points are
// backdated, so that an outage of hours takes seconds.
type refusal struct {
	name string
	// backlog is the age of the oldest batch, and newest that of the newest point that
	// Prometheus has from another program.
	backlog, newest time.Duration
	// badSeries adds to every batch a series whose clock is a day slow.
	badSeries bool
	// window is Prometheus' out_of_order_time_window.
	window time.Duration
}

// refusals returns each case with and without a window. Where Prometheus' newest point is
// old, a canary with the present time would make good points too old.
func refusals() (all []refusal) {
	for _, r := range []refusal{
		{name: "partly too old", backlog: 4 * time.Hour},
		{name: "partly too old, and Prometheus 3 h behind", backlog: 7 * time.Hour, newest: 3 * time.Hour},
		{name: "one bad series", backlog: 3 * time.Hour, newest: 3 * time.Hour, badSeries: true},
	} {
		for _, r.window = range []time.Duration{0, 2 * time.Hour} {
			all = append(all, r)
		}
	}
	return all
}

const (
	collectEvery                    = 5 * time.Minute
	metricsInBatch, seriesPerMetric = 10, 5
	// headReach is how far behind its newest point Prometheus takes a series' next one.
	headReach = time.Hour
)

// A refusalResult counts the good points, which are those that Prometheus would take if it
// got nothing else, in order.
type refusalResult struct {
	refusal
	counts
	stats    otlp.Stats
	refused  int64 // the points that are not good
	canaries int
	took     time.Duration
}

func (r refusal) run(ctx context.Context, t *trial) (result refusalResult, err error) {
	t.backend.configure = configurePrometheus(r.window)
	defer t.kill()
	if err := t.start(ctx); err != nil {
		return result, err
	}
	exp, err := otlp.NewMetricExporter(ctx, otlp.WithEndpointURL(t.otlpURL()))
	if err != nil {
		return result, err
	}
	defer func() {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		_ = exp.Shutdown(ended) // It drops the deferred points, which are counted by then.
	}()
	now := time.Now()
	if err := seed(ctx, t, now.Add(-r.newest)); err != nil {
		return result, err
	}
	if err := t.server.stop(ctx); err != nil {
		return result, err
	}

	var good tally
	// Half an interval keeps the batches clear of the limit, which moves with the clock.
	for i, at := 0, now.Add(collectEvery/2-r.backlog); at.Before(now); i, at = i+1, at.Add(collectEvery) {
		metrics := collect(at)
		if at.After(now.Add(-r.newest - max(r.window, headReach))) {
			countPoints(&good, metrics)
		} else {
			result.refused += metricsInBatch * seriesPerMetric
		}
		if r.badSeries { // The SDK collects its scopes in any order, so the series has no fixed place.
			metrics = slices.Insert(metrics, i%(len(metrics)+1), gauge("bad", 1, at.Add(-24*time.Hour)))
			result.refused++
		}
		if err := exp.Export(ctx, ofService(holdfast, metrics)); err != nil && !errors.Is(err, otlp.ErrQueued) {
			return result, err
		}
	}
	if err := t.server.start(ctx); err != nil {
		return result, err
	}
	began := time.Now()
	// What never leaves the queue shows in the results.
	_ = eventually(ctx, func(context.Context) error {
		if status := exp.Status(); status.Items.Queued > status.Deferred.Items {
			return errors.New("points are queued")
		}
		return nil
	})
	result.refusal, result.stats, result.took = r, exp.Stats(), time.Since(began)

	stored, err := t.backend.stored(ctx, t.queryURL, holdfast)
	if err != nil {
		return result, err
	}
	canaries, err := t.backend.stored(ctx, t.queryURL, telemetry.CanaryName)
	if err != nil {
		return result, err
	}
	result.counts, result.canaries = compare(&good, stored), len(canaries.seen)
	return result, nil
}

// seed gives Prometheus a point of another program.
func seed(ctx context.Context, t *trial, at time.Time) error {
	exp, err := otlp.NewMetricExporter(ctx, otlp.WithEndpointURL(t.otlpURL()))
	if err != nil {
		return err
	}
	return errors.Join(exp.Export(ctx, ofService("other", []metricdata.Metrics{gauge("up", 1, at)})), exp.Shutdown(ctx))
}

// collect returns one batch. As in the SDK, each metric is read a moment after the one before.
func collect(at time.Time) (metrics []metricdata.Metrics) {
	for i := range metricsInBatch {
		metrics = append(metrics, gauge(fmt.Sprint("good", i), seriesPerMetric, at.Add(time.Duration(i)*time.Millisecond)))
	}
	return metrics
}

func gauge(name string, series int, at time.Time) metricdata.Metrics {
	var data metricdata.Gauge[int64]
	for i := range series {
		attrs := attribute.NewSet(attribute.String(routeKey, strconv.Itoa(i)))
		data.DataPoints = append(data.DataPoints, metricdata.DataPoint[int64]{Attributes: attrs, Time: at, Value: 1})
	}
	return metricdata.Metrics{Name: name, Data: data}
}

func countPoints(into *tally, metrics []metricdata.Metrics) {
	for _, m := range metrics {
		for _, point := range m.Data.(metricdata.Gauge[int64]).DataPoints {
			pointCounter{sent: into}.add(m.Name, point.Attributes, point.Time)
		}
	}
}

// ofService adds a resource with more than a name, as real ones have. Prometheus keeps that
// in the series target_info, which every request advances and which must be in order too.
func ofService(name string, metrics []metricdata.Metrics) *metricdata.ResourceMetrics {
	res := resource.NewSchemaless(attribute.String("service.name", name), attribute.String("host.name", "shop-1"))
	return &metricdata.ResourceMetrics{Resource: res, ScopeMetrics: []metricdata.ScopeMetrics{{Metrics: metrics}}}
}

// reportRefusals prints the results, and returns an error for each that fails its check.
func reportRefusals(out io.Writer, results []refusalResult) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	var errs []error
	for i, r := range results {
		if i == 0 {
			fmt.Fprintln(table, "\nprometheus\twindow\tgood\tmissing\trefused\tcanaries\ttook\tStats")
		}
		fmt.Fprintf(table, "%s\t%v\t%d\t%d\t%d\t%d\t%.1fs\t%+v\n", r.name, r.window, r.sent, r.missing, r.refused, r.canaries, r.took.Seconds(), r.stats)
		if err := r.check(); err != nil {
			errs = append(errs, fmt.Errorf("prometheus: %s, with a window of %v: holdfast %w", r.name, r.window, err))
		}
	}
	return errors.Join(table.Flush(), errors.Join(errs...))
}

func (r refusalResult) check() error {
	if err := (result{counts: r.counts, stats: &r.stats}).check(); err != nil {
		return err
	}
	switch kept := r.stats.Queued + r.stats.Rejected; {
	case kept != r.refused:
		return fmt.Errorf("counts %d points as queued or rejected, but %d were refused", kept, r.refused)
	case r.canaries == 0:
		return errors.New("got no canary stored, so the case shows nothing of one")
	}
	return nil
}
