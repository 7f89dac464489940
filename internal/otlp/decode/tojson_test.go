package decode_test

import (
	"encoding/json"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/decode"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/encode/encodetest"
)

func parsed(t *testing.T, text []byte, err error) (tree any) {
	t.Helper()
	check.NoError(t, err)
	check.NoError(t, json.Unmarshal(text, &tree))
	return tree
}

func sameAsTheCollectors(t *testing.T, signal *encode.Signal, request []byte) {
	t.Helper()
	ours, err := decode.ToJSON(signal, request)
	theirs, theirErr := encodetest.JSON(signal, request)
	check.Equal(t, "JSON", parsed(t, ours, err), parsed(t, theirs, theirErr))
	j, _ := decode.AsJSON(signal, request)
	check.Equal(t, "size", j.Size(), len(ours))
}

func double(number protowire.Number, f float64) string {
	return string(protowire.AppendFixed64(protowire.AppendTag(nil, number, protowire.Fixed64Type), math.Float64bits(f)))
}

func TestJSONHasTheValuesThatTheCollectorsHas(t *testing.T) {
	for _, r := range references {
		for _, m := range r.everyField() {
			sameAsTheCollectors(t, r.signal, marshal(t, m))
		}
	}
	span := func(fields string) string { return wrap(fields, 1, 2, 2) }
	point := func(kind protowire.Number, fields string) string { return wrap(fields, 1, 2, 2, kind, 1) }
	for signal, requests := range map[*encode.Signal][]string{
		encode.Traces: {
			"", span(""), span("") + span(""),
			span(wrap("a", 5) + wrap("k", 9, 1) + wrap("b", 5) + wrap("l", 9, 1)), // twice, and in turn
			span(wrap("m", 15, 2) + wrap("\x18\x02", 15)),                         // a message in two parts
			span(wrap(strings.Repeat("\x00", 8), 4) + "\x30\x00" + wrap("", 5)),   // defaults
			span(wrap("\x00\x1f\"\\\n\r\t\x7f<é", 5) + wrap("later", 99)),
		},
		encode.Logs: {
			wrap(wrap("a", 1)+"\x18\x00", 1, 2, 2, 5), wrap(wrap("a", 5, 1)+wrap("", 5), 1, 2, 2), nestedValues(40),
			wrap("", 1, 2, 2, 5, 1), wrap("", 1, 2, 2, 5, 7), wrap(strings.Repeat("\xff\x00", 2000), 1, 2, 2, 5, 7),
		},
		encode.Metrics: {
			point(5, double(4, 0)), point(5, double(4, 1)+double(6, 0)), point(11, double(5, 0)),
			point(9, double(5, 0)+double(11, 0)+double(12, 0)), point(10, double(5, 0)+double(12, 0)+double(13, 0)+double(14, 0)),
			point(9, double(7, math.NaN())+double(7, math.Inf(1))+double(7, math.Inf(-1))+double(7, 1e-300)+double(7, 1e21)+double(7, 0)),
			point(9, wrap("", 6)), point(10, wrap("\x10\x00"+wrap("\x01\x00", 2), 8)),
		},
	} {
		for _, request := range requests {
			sameAsTheCollectors(t, signal, []byte(request))
		}
	}
}

// The field is from OTLP 1.12.
func TestASpansTypeGoesToJSONAndBack(t *testing.T) {
	request := []byte(wrap(wrap("", 1)+wrap(wrap("", 1)+wrap(wrap("", 15)+wrap("http.client.request", 17), 2), 2), 1))
	text, err := decode.ToJSON(encode.Traces, request)
	check.NoError(t, err)
	check.Equal(t, "JSON", string(text), `{"resourceSpans":[{"resource":{},"scopeSpans":[{"scope":{},"spans":[{"status":{},"type":"http.client.request"}]}]}]}`)
	back, _, err := decode.FromJSON(encode.Traces, text, 1<<20)
	check.NoError(t, err)
	check.Equal(t, "protobuf", back, request)
}

func TestWritingJSONTakesLittleMemory(t *testing.T) {
	const size = 1 << 20
	for _, request := range []string{wrap(strings.Repeat(wrap("", 2), size/2), 1, 2), wrap(strings.Repeat("\x01", size), 1, 2, 2, 5)} {
		j, err := decode.AsJSON(encode.Traces, []byte(request))
		check.NoError(t, err)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		check.NoError(t, j.Write(io.Discard))
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > size/4 {
			t.Errorf("%d bytes of JSON took %d of memory", j.Size(), used)
		}
	}
}

func BenchmarkJSON(b *testing.B) {
	request := []byte(strings.Repeat(string(marshal(b, references[0].everyField()[0])), 512))
	b.Run("sized and written", func(b *testing.B) {
		for b.Loop() {
			j, _ := decode.AsJSON(encode.Traces, request)
			_, _ = j.Size(), j.Write(io.Discard)
		}
	})
	b.Run("pdata", func(b *testing.B) {
		for b.Loop() {
			_, _ = encodetest.JSON(encode.Traces, request)
		}
	})
}
