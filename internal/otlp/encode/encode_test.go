package encode_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/decode"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/encode/encodetest"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
)

// A subject encodes random data of one signal.
type subject struct {
	signal *encode.Signal
	strict proto.Message // whose decoder refuses invalid UTF-8
	encode func(*rapid.T) encode.Payload
}

func eachSignal(t *testing.T, prop func(t *rapid.T, s subject, ours encode.Payload)) {
	for _, s := range []subject{
		{encode.Traces, new(tracepb.TracesData), func(t *rapid.T) encode.Payload { return programSpans(append(encodetest.Spans(t), nil)) }},
		{encode.Metrics, new(metricspb.MetricsData), func(t *rapid.T) encode.Payload { return encode.ResourceMetrics(encodetest.Metrics(t)) }},
		{encode.Logs, new(logspb.LogsData), func(t *rapid.T) encode.Payload { return encode.LogRecords(encodetest.Records(t)) }},
	} {
		t.Run(s.signal.Name, func(t *testing.T) {
			check.Property(t, func(t *rapid.T) { prop(t, s, s.encode(t)) })
		})
	}
}

// itemsIn decodes a request, and returns its items.
func itemsIn(t *rapid.T, s subject, request []byte) []string {
	if err := proto.Unmarshal(request, s.strict); err != nil {
		t.Fatal(err)
	}
	text, err := encodetest.JSON(s.signal, request)
	if err != nil {
		t.Fatal(err)
	}
	items, err := check.Items(text)
	if err != nil {
		t.Fatal(err)
	}
	return items
}

func TestItemsEncodedOneByOneMakeTheSameRequest(t *testing.T) {
	check.Property(t, func(t *rapid.T) {
		spans, records := encodetest.Spans(t), encodetest.Records(t)
		ofSpans, ofRecords := encode.NewBatch(), encode.NewBatch()
		for _, span := range spans {
			item := encode.Span(span, new(span.SpanContext()), selftrace.Filter{})
			ofSpans.Add(item)
			item.Release()
		}
		for i := range records {
			item := encode.LogRecord(&records[i])
			ofRecords.Add(item)
			item.Release()
		}
		got := []encode.Payload{ofSpans.Finish(), ofRecords.Finish()}
		if want := []encode.Payload{programSpans(spans), encode.LogRecords(records)}; !reflect.DeepEqual(want, got) {
			t.Fatalf("-together +one by one:\n%s", cmp.Diff(want, got))
		}
	})
}

func TestSliceKeepsEachItemInItsPlace(t *testing.T) {
	eachSignal(t, func(t *rapid.T, s subject, ours encode.Payload) {
		lo := rapid.IntRange(0, ours.Items).Draw(t, "lo")
		hi := rapid.IntRange(lo, ours.Items).Draw(t, "hi")
		got, want := itemsIn(t, s, s.signal.Slice(ours.Data, lo, hi)), itemsIn(t, s, ours.Data)[lo:hi]
		if !slices.Equal(got, want) {
			t.Fatal(cmp.Diff(want, got))
		}
	})
}

// Every valid string that has the marker is spoiled in place, wherever in the
// schema it is, and must come out acceptable to a strict decoder.
func TestRepairUTF8ReachesEveryString(t *testing.T) {
	eachSignal(t, func(t *rapid.T, s subject, ours encode.Payload) {
		if repaired := decode.RepairUTF8(s.signal, ours.Data); !bytes.Equal(repaired, ours.Data) {
			t.Fatal("a valid request was changed")
		}
		spoiled := bytes.ReplaceAll(ours.Data, []byte("xxxxxxxx"), []byte("xxx\xffxxxx"))
		if got := itemsIn(t, s, decode.RepairUTF8(s.signal, spoiled)); len(got) != ours.Items {
			t.Fatalf("%d of %d items are left", len(got), ours.Items)
		}
	})
}

func TestRepairUTF8AgreesWithTheEncoder(t *testing.T) {
	request := func(text string) []byte {
		return programSpans([]sdktrace.ReadOnlySpan{tracetest.SpanStub{
			Name: text, Attributes: []attribute.KeyValue{attribute.StringSlice(text, []string{text})},
		}.Snapshot()}).Data
	}
	spoiled := bytes.ReplaceAll(request("caf?"), []byte("caf?"), []byte("caf\xe9"))
	check.Equal(t, "request", decode.RepairUTF8(encode.Traces, spoiled), request("caf\xe9"))
}

func TestAMetricThatOTLPCannotExpressIsSkippedAlone(t *testing.T) {
	points := make([]metricdata.DataPoint[int64], 3)
	encodeAll := func(metrics ...metricdata.Metrics) encode.Payload {
		return encode.ResourceMetrics(&metricdata.ResourceMetrics{ScopeMetrics: []metricdata.ScopeMetrics{{Metrics: metrics}}})
	}
	good := metricdata.Metrics{Name: "good", Data: metricdata.Gauge[int64]{DataPoints: points}}
	got := encodeAll(metricdata.Metrics{Name: "no data"}, good, metricdata.Metrics{Name: "no temporality", Data: metricdata.Sum[int64]{DataPoints: points}})
	check.Equal(t, "request", got.Data, encodeAll(good).Data)
	check.Equal(t, "counts", []int{got.Items, got.Skipped}, []int{3, 4})
	check.ErrorHas(t, got.WhySkipped, "no temporality")
}

func programSpans(spans []sdktrace.ReadOnlySpan) encode.Payload {
	program, _ := encode.Spans(spans, selftrace.Filter{})
	return program
}

func TestJSONComesBackAsItWent(t *testing.T) {
	eachSignal(t, func(t *rapid.T, s subject, ours encode.Payload) {
		text, err := encodetest.JSON(s.signal, ours.Data)
		if err != nil {
			t.Fatal(err)
		}
		request, _, err := decode.FromJSON(s.signal, text, 1<<30)
		if err != nil {
			t.Fatal(err)
		}
		checked, err := decode.Check(s.signal, request)
		if again, _ := encodetest.JSON(s.signal, request); err != nil || checked.Items != ours.Items || !bytes.Equal(again, text) {
			t.Fatalf("%d items of %d, %v:\n%s\n%s", checked.Items, ours.Items, err, again, text)
		}
	})
}
