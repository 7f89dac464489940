package collector_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/log/logtest"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

// A batch is n distinct items, numbered from first.
type batch struct{ first, n, paddingBytes int }

type send func(batch) error

type exporter interface {
	ForceFlush(context.Context) error
	Shutdown(context.Context) error
	Stats() otlp.Stats
}

// A signal can send the same batches with holdfast and with the official
// exporter, whose output is the reference.
type signal struct {
	name     string
	holdfast func(*testing.T, ...otlp.Option) (exporter, send)
	official func(t *testing.T, addr string) send
}

var signals = []signal{
	{"traces", func(t *testing.T, opts ...otlp.Option) (exporter, send) {
		exp, err := otlp.NewTraceExporter(t.Context(), opts...)
		return exp, sendSpans(t, exp, err)
	}, func(t *testing.T, addr string) send {
		exp, err := otlptracehttp.New(t.Context(), otlptracehttp.WithEndpoint(addr), otlptracehttp.WithInsecure(), otlptracehttp.WithTimeout(time.Minute))
		return sendSpans(t, exp, err)
	}},
	{"metrics", func(t *testing.T, opts ...otlp.Option) (exporter, send) {
		exp, err := otlp.NewMetricExporter(t.Context(), opts...)
		return exp, sendPoints(t, exp, err)
	}, func(t *testing.T, addr string) send {
		exp, err := otlpmetrichttp.New(t.Context(), otlpmetrichttp.WithEndpoint(addr), otlpmetrichttp.WithInsecure(), otlpmetrichttp.WithTimeout(time.Minute))
		return sendPoints(t, exp, err)
	}},
	{"logs", func(t *testing.T, opts ...otlp.Option) (exporter, send) {
		exp, err := otlp.NewLogExporter(t.Context(), opts...)
		return exp, sendRecords(t, exp, err)
	}, func(t *testing.T, addr string) send {
		exp, err := otlploghttp.New(t.Context(), otlploghttp.WithEndpoint(addr), otlploghttp.WithInsecure(), otlploghttp.WithTimeout(time.Minute))
		return sendRecords(t, exp, err)
	}},
}

var (
	service = resource.NewWithAttributes("https://example.com/schema", attribute.String("service.name", "shop"))
	scope   = instrumentation.Scope{Name: "checkout", Version: "1.2.3"}
	moment  = time.Unix(1_800_000_000, 123)
	id      = trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1, 2}, SpanID: trace.SpanID{3}, TraceFlags: trace.FlagsSampled})
)

func (b batch) attributes(i int) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.Int("n", b.first+i), attribute.Float64("ratio", 0.25), attribute.BoolSlice("flags", []bool{true, false}),
		attribute.String("padding", strings.Repeat("é", b.paddingBytes/2)), attribute.String("not UTF-8", "caf\xe9"),
		{Key: "nested", Value: attribute.MapValue(attribute.Int64("big", 1<<62))},
	}
}

func sendSpans(t *testing.T, exp sdktrace.SpanExporter, err error) send {
	check.NoError(t, err)
	return func(b batch) error {
		stubs := make(tracetest.SpanStubs, b.n)
		for i := range stubs {
			stubs[i] = tracetest.SpanStub{
				Name: "pay \xff", SpanContext: id, SpanKind: trace.SpanKindClient, StartTime: moment, EndTime: moment.Add(time.Second),
				Attributes: b.attributes(i), Events: []sdktrace.Event{{Name: "retry", Time: moment}}, Links: []sdktrace.Link{{SpanContext: id}},
				Status: sdktrace.Status{Code: codes.Error, Description: "declined"}, Resource: service, InstrumentationScope: scope,
			}
		}
		return exp.ExportSpans(t.Context(), stubs.Snapshots())
	}
}

func sendPoints(t *testing.T, exp sdkmetric.Exporter, err error) send {
	check.NoError(t, err)
	return func(b batch) error {
		sum := metricdata.Sum[int64]{Temporality: metricdata.DeltaTemporality, IsMonotonic: true}
		histogram := metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality}
		for i := range b.n {
			if set := attribute.NewSet(b.attributes(i)...); i%2 == 0 {
				sum.DataPoints = append(sum.DataPoints, metricdata.DataPoint[int64]{Attributes: set, Time: moment, Value: int64(i)})
			} else {
				histogram.DataPoints = append(histogram.DataPoints, metricdata.HistogramDataPoint[float64]{
					Attributes: set, Time: moment, Count: 3, Sum: 4.5, Bounds: []float64{1}, BucketCounts: []uint64{1, 2},
					Exemplars: []metricdata.Exemplar[float64]{{Value: 2, Time: moment}},
				})
			}
		}
		return exp.Export(t.Context(), &metricdata.ResourceMetrics{Resource: service, ScopeMetrics: []metricdata.ScopeMetrics{{
			Scope: scope, Metrics: []metricdata.Metrics{{Name: "orders", Data: sum}, {Name: "latency", Unit: "s", Data: histogram}},
		}}})
	}
}

func sendRecords(t *testing.T, exp sdklog.Exporter, err error) send {
	check.NoError(t, err)
	return func(b batch) error {
		records := make([]sdklog.Record, b.n)
		for i := range records {
			records[i] = logtest.RecordFactory{
				Timestamp: moment, Severity: log.SeverityWarn, Body: attribute.StringValue(fmt.Sprint("order ", b.first+i)),
				Attributes: b.attributes(i), TraceID: id.TraceID(), SpanID: id.SpanID(), Resource: service, InstrumentationScope: &scope,
			}.NewRecord()
		}
		return exp.Export(t.Context(), records)
	}
}
