package main

import (
	"context"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/benchmarks/internal/load"
)

// recordingProvider samples every span and hands it to a processor that does
// nothing, so a span costs what it does up to its export.
func recordingProvider() *sdktrace.TracerProvider {
	return sdktrace.NewTracerProvider(sdktrace.WithSyncer(tracetest.NewNoopExporter()))
}

// An idleProcessor does nothing with a span, which no real one can beat.
type idleProcessor struct{}

func (idleProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) {}
func (idleProcessor) OnEnd(sdktrace.ReadOnlySpan)                     {}
func (idleProcessor) ForceFlush(context.Context) error                { return nil }
func (idleProcessor) Shutdown(context.Context) error                  { return nil }

func spans(n int) []sdktrace.ReadOnlySpan {
	recorder := tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("shop")
	for i := range n {
		load.Emit(tracer, i)
	}
	return recorder.Ended()
}

type recordKeeper struct {
	sdklog.Exporter
	records []sdklog.Record
}

func (k *recordKeeper) Export(_ context.Context, records []sdklog.Record) error {
	k.records = append(k.records, records[0].Clone())
	return nil
}

func records(n int) []sdklog.Record {
	keeper := new(recordKeeper)
	logger := sdklog.NewLoggerProvider(sdklog.WithProcessor(sdklog.NewSimpleProcessor(keeper))).Logger("shop")
	for i := range n {
		logger.Emit(context.Background(), load.Record(i))
	}
	return keeper.records
}

// points returns 1,000 points of five attributes: 8 sums and 2 histograms with
// the SDK's default buckets, of 100 points each.
func points() *metricdata.ResourceMetrics {
	now := time.Now()
	bounds := []float64{0, 5, 10, 25, 50, 75, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10000}
	var metrics []metricdata.Metrics
	for m := range 10 {
		sum := metricdata.Sum[int64]{Temporality: metricdata.CumulativeTemporality, IsMonotonic: true}
		histogram := metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality}
		for i := range 100 {
			set := attribute.NewSet(load.Attributes(m*100 + i)[:5]...)
			sum.DataPoints = append(sum.DataPoints, metricdata.DataPoint[int64]{Attributes: set, StartTime: now, Time: now, Value: int64(i)})
			histogram.DataPoints = append(histogram.DataPoints, metricdata.HistogramDataPoint[float64]{
				Attributes: set, StartTime: now, Time: now, Count: 9, Sum: 42, Bounds: bounds, BucketCounts: make([]uint64, len(bounds)+1),
				Min: metricdata.NewExtrema(1.0), Max: metricdata.NewExtrema(9.0),
			})
		}
		metric := metricdata.Metrics{Name: "shop.metric." + strconv.Itoa(m), Data: sum}
		if m >= 8 {
			metric.Data = histogram
		}
		metrics = append(metrics, metric)
	}
	return &metricdata.ResourceMetrics{Resource: resource.Default(), ScopeMetrics: []metricdata.ScopeMetrics{{Metrics: metrics}}}
}
