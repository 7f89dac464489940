package otlp_test

import (
	"context"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// sender is an exporter of any signal. Its items are numbered, and carry
// padding as an attribute.
type sender struct {
	exporter
	send func(ctx context.Context, ids []int, padding string) error
}

type exporter interface {
	ForceFlush(context.Context) error
	Shutdown(context.Context) error
	Stats() otlp.Stats
	telemetry.Reporter
}

type signal struct {
	name string
	open func(opts ...otlp.Option) (sender, error)
}

var (
	traces = signal{"traces", func(opts ...otlp.Option) (sender, error) {
		exp, err := otlp.NewTraceExporter(context.Background(), opts...)
		return sender{exp, func(ctx context.Context, ids []int, padding string) error {
			return exp.ExportSpans(ctx, spansOf(ids, padding))
		}}, err
	}}
	metrics = sums(metricdata.CumulativeTemporality)
	deltas  = sums(metricdata.DeltaTemporality)
	logs    = signal{"logs", func(opts ...otlp.Option) (sender, error) {
		exp, err := otlp.NewLogExporter(context.Background(), opts...)
		return sender{exp, func(ctx context.Context, ids []int, padding string) error {
			records := make([]sdklog.Record, len(ids))
			for i, id := range ids {
				records[i].SetBody(attribute.MapValue(itemAttributes(id, padding)...))
			}
			return exp.Export(ctx, records)
		}}, err
	}}
	pdata = signal{"pdata", func(opts ...otlp.Option) (sender, error) {
		fwd, err := otlp.NewForwarder(context.Background(), opts...)
		return sender{forwardedTraces{fwd}, func(ctx context.Context, ids []int, padding string) error {
			data := ptrace.NewTraces()
			spans := data.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
			for _, id := range ids {
				attrs := spans.AppendEmpty().Attributes()
				attrs.PutInt("id", int64(id))
				attrs.PutStr("padding", padding)
			}
			return fwd.ExportTraces(ctx, data)
		}}, err
	}}
	signals = []signal{traces, metrics, logs, pdata}
)

func sums(temporality metricdata.Temporality) signal {
	return signal{"metrics", func(opts ...otlp.Option) (sender, error) {
		exp, err := otlp.NewMetricExporter(context.Background(), opts...)
		return sender{exp, func(ctx context.Context, ids []int, padding string) error {
			data := metricdata.Sum[int64]{Temporality: temporality}
			for _, id := range ids {
				data.DataPoints = append(data.DataPoints, metricdata.DataPoint[int64]{Attributes: attribute.NewSet(itemAttributes(id, padding)...)})
			}
			return exp.Export(ctx, &metricdata.ResourceMetrics{ScopeMetrics: []metricdata.ScopeMetrics{{
				Metrics: []metricdata.Metrics{{Name: "m", Data: data}},
			}}})
		}}, err
	}}
}

type forwardedTraces struct{ *otlp.Forwarder }

func (f forwardedTraces) Stats() otlp.Stats        { return f.Forwarder.Stats().Traces }
func (f forwardedTraces) Status() telemetry.Status { return f.Reporters()[0].Status() }

func itemAttributes(id int, padding string) []attribute.KeyValue {
	return []attribute.KeyValue{attribute.Int("id", id), attribute.String("padding", padding)}
}

func spansOf(ids []int, padding string) []sdktrace.ReadOnlySpan {
	var stubs tracetest.SpanStubs
	for _, id := range ids {
		stubs = append(stubs, tracetest.SpanStub{Name: "span", Attributes: itemAttributes(id, padding)})
	}
	return stubs.Snapshots()
}

// idsIn returns the numbers of a request's items, skipping those without one.
func idsIn(req otlptest.Request) (ids []int) {
	if isCanary(req) {
		return nil
	}
	add := func(attrs map[string]any) {
		if id, ok := attrs["id"].(int64); ok {
			ids = append(ids, int(id))
		}
	}
	for _, span := range spansIn(req.Traces) {
		add(span.Attributes().AsRaw())
	}
	for _, rm := range req.Metrics.ResourceMetrics().All() {
		for _, p := range rm.ScopeMetrics().At(0).Metrics().At(0).Sum().DataPoints().All() {
			add(p.Attributes().AsRaw())
		}
	}
	for _, rl := range req.Logs.ResourceLogs().All() {
		for _, record := range rl.ScopeLogs().At(0).LogRecords().All() {
			add(record.Body().Map().AsRaw())
		}
	}
	return ids
}

func isCanary(req otlptest.Request) bool {
	var resource pcommon.Resource
	switch {
	case req.Traces.SpanCount() > 0:
		resource = req.Traces.ResourceSpans().At(0).Resource()
	case req.Metrics.DataPointCount() > 0:
		resource = req.Metrics.ResourceMetrics().At(0).Resource()
	case req.Logs.LogRecordCount() > 0:
		resource = req.Logs.ResourceLogs().At(0).Resource()
	default:
		return false
	}
	return resource.Attributes().AsRaw()["service.name"] == telemetry.CanaryName
}

// holdsBelow reports whether a request has an item with a number under n.
func holdsBelow(req otlptest.Request, n int) bool {
	return slices.ContainsFunc(idsIn(req), func(id int) bool { return id < n })
}

func spansIn(data ptrace.Traces) (spans []ptrace.Span) {
	for _, rs := range data.ResourceSpans().All() {
		for _, ss := range rs.ScopeSpans().All() {
			for _, span := range ss.Spans().All() {
				spans = append(spans, span)
			}
		}
	}
	return spans
}

// accepted returns the numbers of the items that c accepted, as they arrived.
func accepted(c *otlptest.Collector) (ids []int) {
	for _, req := range c.Requests() {
		if req.Accepted {
			ids = append(ids, idsIn(req)...)
		}
	}
	return ids
}

func sorted(ids []int) []int { return slices.Sorted(slices.Values(ids)) }

// upTo returns the numbers from lo up to, but without, hi.
func upTo(lo, hi int) (ids []int) {
	for id := lo; id < hi; id++ {
		ids = append(ids, id)
	}
	return ids
}
