package otlp

import (
	"context"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/exporter"
)

// MetricExporter is a [sdkmetric.Exporter]. It is safe for concurrent use. Its
// batches leave in order, one request at a time.
type MetricExporter struct {
	baseExporter
	temporality sdkmetric.TemporalitySelector
	aggregation sdkmetric.AggregationSelector
}

var _ sdkmetric.Exporter = (*MetricExporter)(nil)

// NewMetricExporter is [NewTraceExporter] for metrics.
func NewMetricExporter(_ context.Context, opts ...Option) (*MetricExporter, error) {
	p, s, err := exporter.New(encode.Metrics, opts)
	if err != nil {
		return nil, err
	}
	m := &MetricExporter{baseExporter{p}, s.Metrics.Temporality, s.Metrics.Aggregation}
	if m.temporality == nil {
		m.temporality = sdkmetric.DefaultTemporalitySelector
	}
	if m.aggregation == nil {
		m.aggregation = sdkmetric.DefaultAggregationSelector
	}
	return m, nil
}

// Temporality returns the temporality to collect for a kind of instrument.
func (e *MetricExporter) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	return e.temporality(kind)
}

// Aggregation returns the aggregation to use for a kind of instrument.
func (e *MetricExporter) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return e.aggregation(kind)
}

// Export sends rm, or queues it. Nil means that it is delivered or queued. A
// metric that OTLP cannot express is dropped alone, and named in the error.
func (e *MetricExporter) Export(ctx context.Context, rm *metricdata.ResourceMetrics) error {
	return alsoShutdown(e.pipeline.Export(ctx, encode.ResourceMetrics(rm)), sdkmetric.ErrExporterShutdown)
}
