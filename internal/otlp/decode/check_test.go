package decode_test

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/decode"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/encode/encodetest"
)

// A reference is what other decoders make of a signal.
type reference struct {
	signal *encode.Signal
	strict func() proto.Message
	// pdata returns the number of items, and the request as it would send it on.
	pdata func([]byte) (int, []byte, error)
}

var references = []reference{
	{encode.Traces, func() proto.Message { return new(tracepb.TracesData) },
		viaPdata(new(ptrace.ProtoUnmarshaler).UnmarshalTraces, new(ptrace.ProtoMarshaler).MarshalTraces, ptrace.Traces.SpanCount)},
	{encode.Metrics, func() proto.Message { return new(metricspb.MetricsData) },
		viaPdata(new(pmetric.ProtoUnmarshaler).UnmarshalMetrics, new(pmetric.ProtoMarshaler).MarshalMetrics, pmetric.Metrics.DataPointCount)},
	{encode.Logs, func() proto.Message { return new(logspb.LogsData) },
		viaPdata(new(plog.ProtoUnmarshaler).UnmarshalLogs, new(plog.ProtoMarshaler).MarshalLogs, plog.Logs.LogRecordCount)},
}

func viaPdata[T any](from func([]byte) (T, error), to func(T) ([]byte, error), count func(T) int) func([]byte) (int, []byte, error) {
	return func(request []byte) (int, []byte, error) {
		data, err := from(request)
		if err != nil {
			return 0, nil, err
		}
		again, err := to(data)
		return count(data), again, err
	}
}

// fill sets every field of m, taking the choice-th of each oneof.
func fill(m protoreflect.Message, choice, depth int) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		f := fields.Get(i)
		if o := f.ContainingOneof(); o != nil && o.Fields().Get(choice%o.Fields().Len()) != f || f.Message() != nil && depth == 0 {
			continue
		}
		switch {
		case f.IsList() && f.Message() != nil:
			fill(m.Mutable(f).List().AppendMutable().Message(), choice, depth-1)
		case f.IsList():
			m.Mutable(f).List().Append(sample(f, choice))
			m.Mutable(f).List().Append(sample(f, choice+1))
		case f.Message() != nil:
			fill(m.Mutable(f).Message(), choice, depth-1)
		default:
			m.Set(f, sample(f, choice))
		}
	}
}

func sample(f protoreflect.FieldDescriptor, choice int) protoreflect.Value {
	n := int(f.Number()) + choice
	switch f.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOf("é\"\n😀" + f.JSONName())
	case protoreflect.BytesKind:
		if strings.HasSuffix(string(f.Name()), "span_id") {
			return protoreflect.ValueOf([]byte("8 bytes\xff"))
		}
		return protoreflect.ValueOf([]byte("sixteen bytes\xff\xfe\xfd"))
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(true)
	case protoreflect.EnumKind:
		return protoreflect.ValueOf(f.Enum().Values().Get(choice % f.Enum().Values().Len()).Number())
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(float64(n) / 3)
	case protoreflect.Int32Kind, protoreflect.Sint32Kind:
		return protoreflect.ValueOf(int32(-n))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return protoreflect.ValueOf(uint32(1<<31 + n))
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return protoreflect.ValueOf(int64(-1<<62 - n))
	}
	return protoreflect.ValueOf(1<<63 + uint64(n))
}

// everyField returns requests that between them use every field and enum value.
func (r reference) everyField() (requests []proto.Message) {
	for choice := range 40 {
		m := r.strict()
		fill(m.ProtoReflect(), choice, 11)
		requests = append(requests, m)
	}
	return requests
}

func marshal(t testing.TB, m proto.Message) []byte {
	request, err := proto.Marshal(m)
	check.NoError(t, err)
	return request
}

func TestTheSchemaIsThatOfOpenTelemetryProto(t *testing.T) {
	for _, r := range references {
		for i, want := range r.everyField() {
			checked, err := decode.Check(r.signal, marshal(t, want))
			check.NoError(t, err)
			check.Equal(t, "items, and bytes to repair", []int{checked.Items, checked.RepairedSize}, []int{1, 0})

			text, err := protojson.MarshalOptions{UseProtoNames: i%2 == 0, Multiline: i%3 == 0}.Marshal(want)
			check.NoError(t, err)
			request, ignored, err := decode.FromJSON(r.signal, text, 1<<20)
			check.NoError(t, err)
			got := r.strict()
			if check.NoError(t, proto.Unmarshal(request, got)); !proto.Equal(got, want) || ignored != (decode.Ignored{}) {
				t.Fatalf("got %v\nwant %v", got, want)
			}
		}
	}
}

// wrap nests content in fields with those numbers, outermost first.
func wrap(content string, numbers ...protowire.Number) string {
	for _, number := range slices.Backward(numbers) {
		content = string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), content))
	}
	return content
}

func nestedValues(depth int) (value string) {
	for range depth {
		value = wrap(value, 5, 1)
	}
	return wrap(value, 1, 2, 2, 5)
}

func TestMalformedProtobufIsRefusedWithItsCauseAndPlace(t *testing.T) {
	for _, tc := range []struct {
		signal        *encode.Signal
		request, says string
	}{
		{encode.Traces, wrap(wrap("", 2)+wrap("short", 2, 1), 1, 2), "length of 5 bytes, and must have 16, in resourceSpans[0].scopeSpans[0].spans[1].traceId"},
		{encode.Traces, wrap("\x28\x01", 1, 2, 2), "want wire type 2, got 0, in resourceSpans[0].scopeSpans[0].spans[0].name"},
		{encode.Traces, wrap("name", 1, 2, 2, 5)[:9], "cut short"},
		{encode.Traces, "\x00", "0 is not a field's number"},
		{encode.Traces, "\x13\x14", "group"},
		{encode.Metrics, wrap(wrap("", 5, 1)+wrap("", 7, 1), 1, 2, 2), "data twice"},
		{encode.Metrics, wrap("1234567", 1, 2, 2, 9, 1, 6), "bucketCounts"},
		{encode.Logs, nestedValues(48), "depth"},
	} {
		_, err := decode.Check(tc.signal, []byte(tc.request))
		check.ErrorHas(t, err, tc.says)
	}
}

// stricterCauses are refused by Check alone. The strict decoder skips the former
// field of the scopes, whose content Repair would move to where it looks.
var stricterCauses = regexp.MustCompile("group|data twice|depth|instrumentationLibrary")

// agree checks what Check says of request against pdata and protobuf's own decoder.
func (r reference) agree(t *testing.T, request []byte) {
	checked, err := decode.Check(r.signal, request)
	_, _, pdataErr := r.pdata(request)
	if err != nil {
		stricter := stricterCauses.MatchString(err.Error())
		if pdataErr == nil && proto.Unmarshal(request, r.strict()) == nil && !stricter {
			t.Fatalf("refused what both decoders take: %v", err)
		}
		return
	}
	check.NoError(t, pdataErr)
	repaired := decode.Repair(r.signal, request, checked)
	check.NoError(t, proto.Unmarshal(repaired, r.strict()))
	items, _, err := r.pdata(repaired)
	check.NoError(t, err)
	check.Equal(t, "items", checked.Items, items)
	again, err := decode.Check(r.signal, repaired)
	check.NoError(t, err)
	check.Equal(t, "items and repairs after a repair", []int{again.Items, again.RepairedSize}, []int{items, 0})
	text, err := decode.ToJSON(r.signal, request)
	check.NoError(t, err)
	back, _, err := decode.FromJSON(r.signal, text, math.MaxInt)
	if again, _ = decode.Check(r.signal, back); err != nil {
		check.ErrorHas(t, err, "depth") // which the empty messages in JSON add to
	} else {
		check.Equal(t, "items after JSON", again.Items, items)
	}
	half, _, err := r.pdata(r.signal.Slice(repaired, items/2, items))
	check.NoError(t, err)
	check.Equal(t, "items in a slice", half, items-items/2)
}

func TestAnInvalidByteIsFoundAnywhereAmongAttributes(t *testing.T) {
	field := func(number protowire.Number, content ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(content...))
	}
	attribute := func(key, value []byte) []byte { return field(9, field(1, key), field(2, value)) }
	plain, integer := attribute([]byte("key"), field(1, []byte("value"))), []byte{3 << 3, 1}
	spansWith := func(text []byte) [][]byte {
		return [][]byte{
			slices.Concat(plain, plain, attribute([]byte("key"), field(1, text)), plain),
			slices.Concat(plain, attribute(text, integer), plain, plain),
			slices.Concat(plain, plain, plain, plain, field(5, text)),
		}
	}
	for length := 1; length <= 140; length++ {
		for at := range length + 1 { // the last leaves it valid
			text := bytes.Repeat([]byte("a"), length+1)
			text[at] = 0xff
			for i, span := range spansWith(text[:length]) {
				got, err := decode.Check(encode.Traces, field(1, field(2, field(2, span))))
				if err != nil || got.Messages != 3+4*2 || (got.RepairedSize > 0) != (at < length) {
					t.Fatalf("span %d, with byte %d of %d invalid: %+v, %v", i, at, length, got, err)
				}
			}
		}
	}
}

func FuzzCheck(f *testing.F) {
	for i, r := range references {
		for _, m := range r.everyField()[:8] {
			f.Add(uint8(i), marshal(f, m))
		}
		for _, request := range []string{
			wrap(wrap("k", 1)+wrap("caf\xe9", 2, 1), 1, 1, 1), wrap(wrap("\xe9", 1)+wrap("\x18\x01", 2), 1, 1, 1),
			wrap("caf\xe9\xe9 \xff", 1, 2, 3), wrap("", 1, 1000, 2), wrap(wrap("", 1000, 2)+wrap("", 2, 2), 1), nestedValues(47), nestedValues(48),
		} {
			f.Add(uint8(i), []byte(request))
		}
	}
	f.Fuzz(func(t *testing.T, signal uint8, request []byte) {
		references[int(signal)%len(references)].agree(t, request)
	})
}

func FuzzFromJSON(f *testing.F) {
	for i, r := range references {
		for _, m := range r.everyField()[:8] {
			text, err := encodetest.JSON(r.signal, marshal(f, m))
			check.NoError(f, err)
			f.Add(uint8(i), text)
		}
	}
	f.Add(uint8(2), []byte(`{"x":[1,{"y":"\""}],"resourceLogs":[{"scopeLogs":[{"logRecords":[{"timeUnixNano":1.5e18,"body":{"stringValue":"\ud83d\ude00\ud83d"}}]}]}]}`))
	f.Fuzz(func(t *testing.T, signal uint8, text []byte) {
		r := references[int(signal)%len(references)]
		request, _, err := decode.FromJSON(r.signal, text, 1<<20)
		if err != nil {
			return
		}
		check.Equal(t, "valid JSON", json.Valid(bytes.TrimPrefix(text, []byte("\uFEFF"))), true)
		if _, err := decode.Check(r.signal, request); err != nil {
			check.ErrorHas(t, err, "data twice")
		}
		r.agree(t, request)
	})
}
