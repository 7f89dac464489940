package encode

import (
	"fmt"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// The fields of Metric that hold its data.
const (
	gauge                Field = 5
	sum                  Field = 7
	histogram            Field = 9
	exponentialHistogram Field = 10
	summary              Field = 11
)

// ResourceMetrics encodes an ExportMetricsServiceRequest. A metric that OTLP
// cannot express is skipped, and the others are kept.
func ResourceMetrics(rm *metricdata.ResourceMetrics) Payload {
	var skipped int
	var why error
	batch := NewBatch()
	for i := range rm.ScopeMetrics {
		sm := &rm.ScopeMetrics[i]
		into := batch.find(rm.Resource, &sm.Scope)
		for j := range sm.Metrics {
			body, points, problem := appendMetric(into.body, &sm.Metrics[j])
			if problem != nil {
				// Points of an unknown aggregation cannot be counted.
				skipped, why = skipped+max(points, 1), fmt.Errorf("metric %q: %w", sm.Metrics[j].Name, problem)
				continue
			}
			into.body, into.items = body, into.items+points
		}
	}
	p := batch.Finish()
	p.Skipped, p.WhySkipped = skipped, why
	return p
}

func appendMetric(b []byte, m *metricdata.Metrics) (_ []byte, points int, err error) {
	b, mark := Begin(b, 2)
	b = appendString(b, 1, m.Name)
	b = appendString(b, 2, m.Description)
	b = appendString(b, 3, m.Unit)
	switch data := m.Data.(type) {
	case metricdata.Gauge[int64]:
		b, points, err = appendData(b, gauge, data.DataPoints, appendNumberPoint, nil, false)
	case metricdata.Gauge[float64]:
		b, points, err = appendData(b, gauge, data.DataPoints, appendNumberPoint, nil, false)
	case metricdata.Sum[int64]:
		b, points, err = appendData(b, sum, data.DataPoints, appendNumberPoint, &data.Temporality, data.IsMonotonic)
	case metricdata.Sum[float64]:
		b, points, err = appendData(b, sum, data.DataPoints, appendNumberPoint, &data.Temporality, data.IsMonotonic)
	case metricdata.Histogram[int64]:
		b, points, err = appendData(b, histogram, data.DataPoints, appendHistogramPoint, &data.Temporality, false)
	case metricdata.Histogram[float64]:
		b, points, err = appendData(b, histogram, data.DataPoints, appendHistogramPoint, &data.Temporality, false)
	case metricdata.ExponentialHistogram[int64]:
		b, points, err = appendData(b, exponentialHistogram, data.DataPoints, appendExponentialPoint, &data.Temporality, false)
	case metricdata.ExponentialHistogram[float64]:
		b, points, err = appendData(b, exponentialHistogram, data.DataPoints, appendExponentialPoint, &data.Temporality, false)
	case metricdata.Summary:
		b, points, err = appendData(b, summary, data.DataPoints, appendSummaryPoint, nil, false)
	default:
		err = fmt.Errorf("unknown aggregation %T", data)
	}
	return End(b, mark), points, err
}

// appendData writes one aggregation. The temporality is nil if it has none.
func appendData[P any](b []byte, f Field, points []P, appendPoint func([]byte, *P) []byte, temporality *metricdata.Temporality, monotonic bool) ([]byte, int, error) {
	b, mark := Begin(b, f)
	for i := range points {
		var point int
		b, point = Begin(b, 1)
		b = End(appendPoint(b, &points[i]), point)
	}
	// The SDK and OTLP number these two the other way round.
	switch {
	case temporality == nil:
	case *temporality == metricdata.DeltaTemporality:
		b = appendCount(b, 2, 1)
	case *temporality == metricdata.CumulativeTemporality:
		b = appendCount(b, 2, 2)
	default:
		return b, len(points), fmt.Errorf("unknown temporality %v", *temporality)
	}
	if monotonic {
		b = appendCount(b, 3, 1)
	}
	return End(b, mark), len(points), nil
}
