package encode

import (
	"encoding/binary"
	"math"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/protobuf/encoding/protowire"
)

type number interface{ int64 | float64 }

func appendNumberPoint[N number](b []byte, p *metricdata.DataPoint[N]) []byte {
	b = appendPeriod(b, p.StartTime, p.Time)
	b = appendNumber(b, 4, p.Value)
	b = appendExemplars(b, 5, p.Exemplars)
	return appendSet(b, 7, &p.Attributes)
}

func appendHistogramPoint[N number](b []byte, p *metricdata.HistogramDataPoint[N]) []byte {
	b = appendPeriod(b, p.StartTime, p.Time)
	b = appendFixed64(b, 4, p.Count)
	b = appendDouble(b, 5, float64(p.Sum))
	b = appendPacked(b, 6, p.BucketCounts, binary.LittleEndian.AppendUint64)
	b = appendPacked(b, 7, p.Bounds, func(b []byte, bound float64) []byte {
		return binary.LittleEndian.AppendUint64(b, math.Float64bits(bound))
	})
	b = appendExemplars(b, 8, p.Exemplars)
	b = appendSet(b, 9, &p.Attributes)
	b = appendExtremum(b, 11, p.Min)
	return appendExtremum(b, 12, p.Max)
}

func appendExponentialPoint[N number](b []byte, p *metricdata.ExponentialHistogramDataPoint[N]) []byte {
	b = appendSet(b, 1, &p.Attributes)
	b = appendPeriod(b, p.StartTime, p.Time)
	b = appendFixed64(b, 4, p.Count)
	b = appendDouble(b, 5, float64(p.Sum))
	b = appendVarint(b, 6, protowire.EncodeZigZag(int64(p.Scale)))
	b = appendFixed64(b, 7, p.ZeroCount)
	b = appendBuckets(b, 8, p.PositiveBucket)
	b = appendBuckets(b, 9, p.NegativeBucket)
	b = appendExemplars(b, 11, p.Exemplars)
	b = appendExtremum(b, 12, p.Min)
	b = appendExtremum(b, 13, p.Max)
	return appendDouble(b, 14, p.ZeroThreshold)
}

func appendBuckets(b []byte, f Field, buckets metricdata.ExponentialBucket) []byte {
	b, mark := Begin(b, f)
	b = appendVarint(b, 1, protowire.EncodeZigZag(int64(buckets.Offset)))
	return End(appendPacked(b, 2, buckets.Counts, binary.AppendUvarint), mark)
}

func appendSummaryPoint(b []byte, p *metricdata.SummaryDataPoint) []byte {
	b = appendPeriod(b, p.StartTime, p.Time)
	b = appendFixed64(b, 4, p.Count)
	b = appendDouble(b, 5, p.Sum)
	for _, q := range p.QuantileValues {
		var mark int
		b, mark = Begin(b, 6)
		b = End(appendDouble(appendDouble(b, 1, q.Quantile), 2, q.Value), mark)
	}
	return appendSet(b, 7, &p.Attributes)
}

func appendExemplars[N number](b []byte, f Field, exemplars []metricdata.Exemplar[N]) []byte {
	for i := range exemplars {
		e := &exemplars[i]
		var mark int
		b, mark = Begin(b, f)
		b = appendTime(b, 2, e.Time)
		b = appendNumber(b, 3, e.Value)
		b = appendRaw(b, 4, e.SpanID)
		b = appendRaw(b, 5, e.TraceID)
		b = End(appendAttributes(b, 7, e.FilteredAttributes), mark)
	}
	return b
}

// appendPeriod writes the two timestamps that every kind of point has.
func appendPeriod(b []byte, start, at time.Time) []byte {
	return appendTime(appendTime(b, 2, start), 3, at)
}

// appendNumber writes the value of a point or an exemplar, which differ in
// their field for a double but not for an integer.
func appendNumber[N number](b []byte, asDouble Field, v N) []byte {
	const asInt = 6
	if n, ok := any(v).(int64); ok {
		return appendFixed64(b, asInt, uint64(n))
	}
	return appendDouble(b, asDouble, float64(v))
}

func appendExtremum[N number](b []byte, f Field, e metricdata.Extrema[N]) []byte {
	if v, ok := e.Value(); ok {
		return appendDouble(b, f, float64(v))
	}
	return b
}

func appendPacked[T any](b []byte, f Field, values []T, appendOne func([]byte, T) []byte) []byte {
	if len(values) == 0 {
		return b
	}
	b, mark := Begin(b, f)
	for _, v := range values {
		b = appendOne(b, v)
	}
	return End(b, mark)
}
