// Package spantest reads holdfast's spans and metrics back in tests.
package spantest

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/telemetry"
)

// Recording is a pair of providers that keep what is recorded with them.
type Recording struct {
	*tracetest.SpanRecorder
	TracerProvider *sdktrace.TracerProvider
	MeterProvider  *sdkmetric.MeterProvider
	reader         *sdkmetric.ManualReader
}

// New returns an empty Recording. It starts no goroutine.
func New() *Recording {
	r := &Recording{SpanRecorder: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	r.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.SpanRecorder))
	r.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	return r
}

// Spans is a list of spans in the order of their ends.
type Spans []sdktrace.ReadOnlySpan

// With returns the ended spans that have the attribute.
func (r *Recording) With(key attribute.Key) Spans {
	return slices.DeleteFunc(r.Ended(), func(s sdktrace.ReadOnlySpan) bool {
		return Attr(s, key).Type() == attribute.EMPTY
	})
}

// Calls returns the ended call spans.
func (r *Recording) Calls() Spans { return r.With(telemetry.OutcomeKey) }

// Attempts returns the ended attempt spans.
func (r *Recording) Attempts() Spans { return r.With(telemetry.AttemptKey) }

// Transitions returns the transition spans.
func (r *Recording) Transitions() Spans { return r.With(telemetry.ToKey) }

// Strings returns the attribute of each span as text, "" where it is absent.
func (spans Spans) Strings(key attribute.Key) []string {
	var values []string
	for _, s := range spans {
		values = append(values, Attr(s, key).String())
	}
	return values
}

// Durations returns a millisecond attribute of the spans that have it.
func (spans Spans) Durations(key attribute.Key) []time.Duration {
	var values []time.Duration
	for _, s := range spans {
		if v := Attr(s, key); v.Type() == attribute.FLOAT64 {
			values = append(values, time.Duration(math.Round(v.AsFloat64()*float64(time.Millisecond))))
		}
	}
	return values
}

// Attr returns an attribute of s, or the empty value.
func Attr(s sdktrace.ReadOnlySpan, key attribute.Key) attribute.Value {
	set := attribute.NewSet(slices.Clone(s.Attributes())...)
	v, _ := set.Value(key)
	return v
}

// Collect returns the metrics as they are now.
func (r *Recording) Collect(t testing.TB) []metricdata.ScopeMetrics {
	t.Helper()
	var rm metricdata.ResourceMetrics
	if err := r.reader.Collect(context.Background(), &rm); err != nil {
		t.Fatal(err)
	}
	return rm.ScopeMetrics
}

// Metric adds up the points of the named metric that have all the labels. For
// a histogram it adds up their counts.
func (r *Recording) Metric(t testing.TB, name string, labels ...attribute.KeyValue) (total int64) {
	t.Helper()
	add := func(set attribute.Set, n int64) {
		for _, label := range labels {
			if v, _ := set.Value(label.Key); v != label.Value {
				return
			}
		}
		total += n
	}
	for _, scope := range r.Collect(t) {
		for _, m := range scope.Metrics {
			if m.Name == name {
				eachPoint(m.Data, add)
			}
		}
	}
	return total
}

func eachPoint(data metricdata.Aggregation, f func(attribute.Set, int64)) {
	var points []metricdata.DataPoint[int64]
	switch data := data.(type) {
	case metricdata.Sum[int64]:
		points = data.DataPoints
	case metricdata.Gauge[int64]:
		points = data.DataPoints
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			f(p.Attributes, int64(p.Count))
		}
	}
	for _, p := range points {
		f(p.Attributes, p.Value)
	}
}
