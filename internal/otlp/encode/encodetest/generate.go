// Package encodetest generates the SDK's data for property tests of the encoder.
package encodetest

import (
	"math"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/log/logtest"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"pgregory.net/rapid"
)

// gen draws SDK data with every field set, and at the edges of its range.
type gen struct{ t *rapid.T }

func draw[T any](g gen, from *rapid.Generator[T]) T { return from.Draw(g.t, "") }
func oneOf[T any](g gen, choices ...T) T            { return draw(g, rapid.SampledFrom(choices)) }

func some[T any](g gen, most int, one func() T) (values []T) {
	for range draw(g, rapid.IntRange(0, most)) {
		values = append(values, one())
	}
	return values
}

func (g gen) bool() bool     { return draw(g, rapid.Bool()) }
func (g gen) int64() int64   { return draw(g, rapid.Int64()) }
func (g gen) uint64() uint64 { return draw(g, rapid.Uint64()) }
func (g gen) count() int     { return oneOf(g, 0, 0, 1, 200, -1, math.MaxInt) }

func (g gen) float64() float64 {
	return oneOf(g, draw(g, rapid.Float64()), 0, math.NaN(), math.Inf(-1))
}

func (g gen) bytes(n int) []byte { return draw(g, rapid.SliceOfN(rapid.Byte(), n, n)) }

// string crosses the lengths at which a length prefix grows.
func (g gen) string() string {
	switch draw(g, rapid.IntRange(0, 40)) {
	case 0, 1, 2, 3:
		return "xxxxxxxx" // for TestRepairUTF8ReachesEveryString
	case 7, 8, 9:
		return string(draw(g, rapid.SliceOfN(rapid.Byte(), 0, 20))) // seldom valid UTF-8
	case 4, 10:
		return strings.Repeat("x", draw(g, rapid.IntRange(110, 135)))
	case 25:
		return strings.Repeat("x", draw(g, rapid.IntRange(16370, 16390)))
	case 6:
		return strings.Repeat("x", draw(g, rapid.IntRange(0, 20))) + "\xff" + strings.Repeat("x", draw(g, rapid.IntRange(0, 20)))
	}
	return draw(g, rapid.StringN(0, 12, -1))
}

func (g gen) time() time.Time {
	return oneOf(g, time.Unix(0, g.int64()), time.Time{}, time.Unix(1_800_000_000, 1))
}

func (g gen) value(depth int) attribute.Value {
	kinds := []func() attribute.Value{
		func() attribute.Value { return attribute.StringValue(g.string()) },
		func() attribute.Value { return attribute.Value{} },
		func() attribute.Value { return attribute.BoolValue(g.bool()) },
		func() attribute.Value { return attribute.Int64Value(g.int64()) },
		func() attribute.Value { return attribute.Float64Value(g.float64()) },
		func() attribute.Value { return attribute.ByteSliceValue([]byte(g.string())) },
		func() attribute.Value { return attribute.BoolSliceValue(some(g, 3, g.bool)) },
		func() attribute.Value { return attribute.Int64SliceValue(some(g, 3, g.int64)) },
		func() attribute.Value { return attribute.StringSliceValue(some(g, 3, g.string)) },
		// No NaN: in a scope's attributes it keeps the official encoder from
		// recognizing the scope again.
		func() attribute.Value {
			return attribute.Float64SliceValue(draw(g, rapid.SliceOfN(rapid.Float64(), 0, 3)))
		},
	}
	if depth > 0 {
		kinds = append(kinds,
			func() attribute.Value {
				return attribute.SliceValue(some(g, 3, func() attribute.Value { return g.value(depth - 1) })...)
			},
			func() attribute.Value { return attribute.MapValue(g.attributesOf(depth - 1)...) })
	}
	return kinds[draw(g, rapid.Uint64())%uint64(len(kinds))]()
}

func (g gen) attributesOf(depth int) []attribute.KeyValue {
	return some(g, 4, func() attribute.KeyValue {
		return attribute.KeyValue{Key: attribute.Key(g.string()), Value: g.value(depth)}
	})
}

func (g gen) attributes() []attribute.KeyValue { return g.attributesOf(2) }
func (g gen) set() attribute.Set               { return attribute.NewSet(g.attributes()...) }

// resources differ in their attributes, which is all that the official
// encoders tell them apart by.
func (g gen) resources() []*resource.Resource {
	resources := []*resource.Resource{nil}
	for i := range 2 {
		resources = append(resources, resource.NewWithAttributes(g.string(), append(g.attributes(), attribute.Int("n", i))...))
	}
	return resources
}

func (g gen) scope() instrumentation.Scope {
	return instrumentation.Scope{Name: "n" + g.string(), Version: g.string(), SchemaURL: g.string(), Attributes: g.set()}
}

func (g gen) scopes() []instrumentation.Scope {
	return []instrumentation.Scope{g.scope(), g.scope(), {}}
}

func (g gen) spanContext() trace.SpanContext {
	state, _ := trace.ParseTraceState(oneOf(g, "", "a=1", "a=1,b@c=2"))
	return oneOf(g, trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(g.bytes(16)), SpanID: trace.SpanID(g.bytes(8)),
		TraceFlags: trace.TraceFlags(draw(g, rapid.Byte())), TraceState: state, Remote: g.bool(),
	}), trace.SpanContext{})
}

// Spans draws a batch of spans.
func Spans(t *rapid.T) []sdktrace.ReadOnlySpan {
	g := gen{t}
	resources, scopes := g.resources(), g.scopes()
	return some(g, 6, func() sdktrace.ReadOnlySpan {
		return tracetest.SpanStub{
			Name: g.string(), SpanContext: g.spanContext(), Parent: g.spanContext(),
			SpanKind:  trace.SpanKind(draw(g, rapid.IntRange(-1, 6))),
			StartTime: g.time(), EndTime: g.time(), Attributes: g.attributes(),
			Events: some(g, 2, func() sdktrace.Event {
				return sdktrace.Event{Name: g.string(), Attributes: g.attributes(), DroppedAttributeCount: g.count(), Time: g.time()}
			}),
			Links: some(g, 2, func() sdktrace.Link {
				return sdktrace.Link{SpanContext: g.spanContext(), Attributes: g.attributes(), DroppedAttributeCount: g.count()}
			}),
			Status:            sdktrace.Status{Code: oneOf(g, codes.Unset, codes.Error, codes.Ok, 9), Description: g.string()},
			DroppedAttributes: g.count(), DroppedEvents: g.count(), DroppedLinks: g.count(),
			Resource: oneOf(g, resources...), InstrumentationScope: oneOf(g, scopes...),
		}.Snapshot()
	})
}

// Records draws a batch of log records.
func Records(t *rapid.T) []sdklog.Record {
	g := gen{t}
	resources, scopes := g.resources(), g.scopes()
	return some(g, 6, func() sdklog.Record {
		scope, id := oneOf(g, scopes...), g.spanContext()
		return logtest.RecordFactory{
			EventName: g.string(), Timestamp: g.time(), ObservedTimestamp: g.time(),
			Severity: log.Severity(draw(g, rapid.IntRange(-1, 26))), SeverityText: g.string(),
			Body: g.value(2), Attributes: g.attributes(), DroppedAttributes: oneOf(g, 0, 3),
			TraceID: id.TraceID(), SpanID: id.SpanID(), TraceFlags: id.TraceFlags(),
			Resource: oneOf(g, resources...), InstrumentationScope: &scope,
		}.NewRecord()
	})
}

// Metrics draws one collection of metrics.
func Metrics(t *rapid.T) *metricdata.ResourceMetrics {
	g := gen{t}
	return &metricdata.ResourceMetrics{
		Resource: oneOf(g, g.resources()...),
		ScopeMetrics: some(g, 2, func() metricdata.ScopeMetrics {
			return metricdata.ScopeMetrics{Scope: g.scope(), Metrics: some(g, 4, func() metricdata.Metrics {
				m := metricdata.Metrics{Name: g.string(), Description: g.string(), Unit: g.string()}
				if g.bool() {
					m.Data = aggregation(g, g.int64)
				} else {
					m.Data = aggregation(g, g.float64)
				}
				return m
			})}
		}),
	}
}

func aggregation[N int64 | float64](g gen, number func() N) metricdata.Aggregation {
	temporality := oneOf(g, metricdata.CumulativeTemporality, metricdata.DeltaTemporality)
	exemplars := func() []metricdata.Exemplar[N] {
		return some(g, 2, func() metricdata.Exemplar[N] {
			return metricdata.Exemplar[N]{
				FilteredAttributes: g.attributes(), Time: g.time(), Value: number(),
				SpanID: oneOf(g, g.bytes(8), nil), TraceID: oneOf(g, g.bytes(16), nil),
			}
		})
	}
	extremum := func() metricdata.Extrema[N] {
		return oneOf(g, metricdata.NewExtrema(number()), metricdata.Extrema[N]{})
	}
	point := func() metricdata.DataPoint[N] {
		return metricdata.DataPoint[N]{Attributes: g.set(), StartTime: g.time(), Time: g.time(), Value: number(), Exemplars: exemplars()}
	}
	buckets := func() metricdata.ExponentialBucket {
		return metricdata.ExponentialBucket{Offset: draw(g, rapid.Int32()), Counts: some(g, 30, g.uint64)}
	}
	switch g.uint64() % 5 {
	case 0:
		return metricdata.Gauge[N]{DataPoints: some(g, 3, point)}
	case 1:
		return metricdata.Sum[N]{DataPoints: some(g, 3, point), Temporality: temporality, IsMonotonic: g.bool()}
	case 2:
		return metricdata.Histogram[N]{Temporality: temporality, DataPoints: some(g, 3, func() metricdata.HistogramDataPoint[N] {
			return metricdata.HistogramDataPoint[N]{
				Attributes: g.set(), StartTime: g.time(), Time: g.time(), Count: g.uint64(), Sum: number(),
				Bounds: some(g, 20, g.float64), BucketCounts: some(g, 20, g.uint64),
				Min: extremum(), Max: extremum(), Exemplars: exemplars(),
			}
		})}
	case 3:
		return metricdata.ExponentialHistogram[N]{Temporality: temporality, DataPoints: some(g, 3, func() metricdata.ExponentialHistogramDataPoint[N] {
			return metricdata.ExponentialHistogramDataPoint[N]{
				Attributes: g.set(), StartTime: g.time(), Time: g.time(), Count: g.uint64(), Sum: number(),
				Scale: draw(g, rapid.Int32()), ZeroCount: g.uint64(), ZeroThreshold: g.float64(),
				PositiveBucket: buckets(), NegativeBucket: buckets(),
				Min: extremum(), Max: extremum(), Exemplars: exemplars(),
			}
		})}
	}
	return metricdata.Summary{DataPoints: some(g, 3, func() metricdata.SummaryDataPoint {
		return metricdata.SummaryDataPoint{
			Attributes: g.set(), StartTime: g.time(), Time: g.time(), Count: g.uint64(), Sum: g.float64(),
			QuantileValues: some(g, 3, func() metricdata.QuantileValue {
				return metricdata.QuantileValue{Quantile: g.float64(), Value: g.float64()}
			}),
		}
	})}
}
