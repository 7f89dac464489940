package otlp_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func receiverBefore(t *testing.T, collector *otlptest.Collector, opts ...otlp.Option) (*otlp.Forwarder, string) {
	fwd, err := otlp.NewForwarder(t.Context(), slices.Concat(patient, opts, []otlp.Option{otlp.WithEndpoint(collector.URL()), otlp.WithMaxRequestSize(4000)})...)
	check.NoError(t, err)
	t.Cleanup(func() { _ = fwd.Shutdown(t.Context()) })
	return fwd, serve(t, fwd.Handler().ServeHTTP)
}

func TestReceiverPassesOnDataAndVerdicts(t *testing.T) {
	for _, s := range []signal{traces, metrics, logs} {
		for _, encoding := range []otlp.Encoding{otlp.EncodingProtobuf, otlp.EncodingJSON} {
			for _, compression := range []otlp.Compression{otlp.NoCompression, otlp.GzipCompression} {
				collector := startCollector(t)
				collector.Script(otlptest.Accept(), otlptest.Partial(2, "too old"), otlptest.Fail(http.StatusBadRequest, "no good"), unavailable)
				fwd, url := receiverBefore(t, collector, otlp.WithStrictRetries())
				exp := open(t, s, append(patient, otlp.WithStrictRetries(), otlp.WithEndpoint(url), otlp.WithEncoding(encoding), otlp.WithCompression(compression))...)

				check.NoError(t, exp.send(t.Context(), upTo(0, 3), ""))
				check.ErrorHas(t, exp.send(t.Context(), upTo(3, 6), ""), "too old")
				check.ErrorHas(t, exp.send(t.Context(), upTo(9, 12), ""), "HTTP 400", "no good")
				check.NoError(t, exp.send(t.Context(), upTo(6, 9), ""))
				check.Equal(t, "the sender's counts", exp.Stats(), otlp.Stats{Delivered: 7, Rejected: 5})
				check.NoError(t, fwd.Shutdown(t.Context()))
				check.Equal(t, "items", accepted(collector), upTo(0, 9))

				check.NoError(t, exp.send(t.Context(), []int{0}, ""))
				check.Equal(t, "kept for a receiver that is shutting down", exp.Stats().Queued, 1)
				_ = exp.Shutdown(expired())
			}
		}
	}
}

func TestReceiverKeepsWhatGetsAnUnclearAnswerAndSaysSuccess(t *testing.T) {
	collector := startCollector(t)
	collector.Script(otlptest.Fail(http.StatusUnauthorized, "who are you"))
	fwd, url := receiverBefore(t, collector)
	exp := openAt(t, url)
	check.NoError(t, exp.send(t.Context(), upTo(0, 3), ""))
	check.Equal(t, "the sender's counts", exp.Stats(), otlp.Stats{Delivered: 3})
	check.NoError(t, fwd.Shutdown(t.Context()))
	check.Equal(t, "items", accepted(collector), upTo(0, 3))
}

func zipped(t *testing.T, content io.Reader) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, err := io.Copy(w, content)
	check.NoError(t, err)
	check.NoError(t, w.Close())
	return out.String()
}

func TestReceiverAnswers(t *testing.T) {
	const (
		json, protobuf = "application/json", "application/x-protobuf"
		oneSpan        = `{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"s","traceId":"5B8EFFF798038103D269B633813FC60C"}]}]}]}`
	)
	collector := startCollector(t)
	fwd, _ := receiverBefore(t, collector)
	for _, tc := range []struct {
		request, contentType, encoding, body string
		status                               int
		says                                 string
	}{
		{"POST /v1/traces", json, "", oneSpan + "\r\n", 200, "{}"},
		{"POST /prefix/V1/Traces/", "Application/JSON; charset=utf-8", "GZIP", zipped(t, strings.NewReader(oneSpan)), 200, "{}"},
		{"POST /v1/traces", protobuf, "identity", "", 200, ""},
		{"POST /v1/logs", json, "", oneSpan, 200, "holds no log records"},
		{"POST /v1/traces", json, "", oneSpan + oneSpan, 400, "several JSON documents"},
		{"POST /v1/traces", json, "", oneSpan[:40], 400, "unexpected end"},
		{"POST /v1/traces", json, "", "[]", 400, "array"},
		{"POST /v1/traces", json, "", strings.Replace(oneSpan, "5B", "", 1), 400, "length"},
		{"POST /v1/traces", json, "", strings.Repeat(`{"a":`, 1<<20), 400, "depth"},
		{"POST /v1/metrics", protobuf, "", oneSpan, 400, "not an OTLP request of metrics"},
		{"POST /v1/traces", json, "gzip", oneSpan, 400, "gzip: invalid header"},
		{"POST /v1/traces", protobuf, "gzip", zipped(t, io.LimitReader(new(endless), 64<<20+1)), 413, "64 MiB"},
		{"POST /v1/traces", protobuf, "", strings.Repeat("\n\x00", 4<<20+1), 413, "nested messages"},
		{"POST /v1/traces", json, "", `{"resourceSpans":[` + strings.Repeat("{},", 4<<20) + "{}]}", 413, "nested messages"},
		{"POST /v1/traces", json, "", strings.Replace(oneSpan, `"s"`, `"`+strings.Repeat("s", 5000)+`"`, 1), 413, "WithMaxRequestSize"},
		{"POST /v1/traces", "text/plain", "", oneSpan, 415, "Content-Type"},
		{"POST /v1/traces", json, "br", oneSpan, 415, "Content-Encoding"},
		{"GET /v1/traces", "", "", "", 405, "POST"},
		{"POST /", json, "", oneSpan, 404, "/v1/traces"},
	} {
		method, target, _ := strings.Cut(tc.request, " ")
		req, w := httptest.NewRequest(method, target, strings.NewReader(tc.body)), httptest.NewRecorder()
		req.Header = http.Header{"Content-Type": {tc.contentType}, "Content-Encoding": {tc.encoding}}
		if fwd.Handler().ServeHTTP(w, req); w.Code != tc.status || !strings.Contains(w.Body.String(), tc.says) {
			t.Errorf("%s %.40q: got %d %q, want %d %q", tc.request, tc.body, w.Code, w.Body, tc.status, tc.says)
		}
	}
	check.Equal(t, "items", collector.Items(), 2)

	for length, wantRead := range map[int64]int64{64<<20 + 1: 0, -1: 64<<20 + 1} {
		body := new(endless)
		req, w := httptest.NewRequest(http.MethodPost, "/v1/traces", body), httptest.NewRecorder()
		req.Header.Set("Content-Type", protobuf)
		req.ContentLength = length
		fwd.Handler().ServeHTTP(w, req)
		check.Equal(t, "status and bytes read", []int64{int64(w.Code), body.read.Load()}, []int64{413, wantRead})
	}
}

func postTo(h http.Handler, signal, encoding, body string) *httptest.ResponseRecorder {
	req, w := httptest.NewRequest(http.MethodPost, "/v1/"+signal, strings.NewReader(body)), httptest.NewRecorder()
	req.Header = http.Header{"Content-Type": {"application/json"}, "Content-Encoding": {encoding}}
	h.ServeHTTP(w, req)
	return w
}

func spanWith(fields string) string {
	return `{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"first"},{` + fields + `}]}]}]}`
}

func attributeOf(value string) string { return `"attributes":[{"key":"k","value":{` + value + `}}]` }

func TestReceiverTakesJSONAsSendersWriteIt(t *testing.T) {
	collector := startCollector(t)
	fwd, _ := receiverBefore(t, collector)
	for i, tc := range []struct{ body, forwarded string }{
		{spanWith(`"parentSpanId":null,"links":null,"status":null,"kind":null,"name":"n"`), `{"name":"n","status":{}}`},
		{spanWith(`"startTimeUnixNano":1.5e18`), `"startTimeUnixNano":"1500000000000000000"`},
		{spanWith(`"end_time_unix_nano":"1.700000000000000001E+18"`), `"endTimeUnixNano":"1700000000000000001"`},
		{spanWith(`"kind":"SPAN_KIND_CLIENT","droppedLinksCount":2.0`), `"kind":3,"droppedLinksCount":2`},
		{spanWith(`"spanId":"7uGbfsPBsXQ=","unknown":{"a":["]",{}]}`), `"spanId":"eee19b7ec3c1b174"`},
		{spanWith(`"n\u0061me":"\ud83d\ude00 \ud83d"`), `"name":"😀 ` + "\uFFFD" + `"`},
		{spanWith(attributeOf(`"bytesValue":"-_8"`)), `"bytesValue":"+/8="`},
		{spanWith(attributeOf(`"doubleValue":null`)), `{"key":"k","value":{}}`},
		{spanWith(attributeOf(`"doubleValue":"-Infinity"`)), `"doubleValue":"-Infinity"`},
		{spanWith(attributeOf(`"intValue":1e+21`)), `"doubleValue":1e+21`},
		{spanWith(attributeOf(`"arrayValue":{"values":[null,{"intValue":-1}]}`)), `[{},{"intValue":"-1"}]`},
		{"\uFEFF" + spanWith(`"name":"marked"`), `"marked"`},
		{`{"resourceSpans":[{"instrumentationLibrarySpans":[{"instrumentationLibrary":{"name":"old"},"spans":[{},{}]}]}]}`, `"scopeSpans":[{"scope":{"name":"old"}`},
		{`{"resourceSpans":[{"instrumentationLibrarySpans":[{"spans":[{},{}]}],"scopeSpans":[{"spans":[{},{"name":"once"}]}]}]}`, `"once"`},
	} {
		if w := postTo(fwd.Handler(), "traces", "", tc.body); w.Code != http.StatusOK || w.Body.String() != "{}" {
			t.Fatalf("%s: got %d %s", tc.body, w.Code, w.Body)
		}
		got := collector.Requests()[i]
		text, err := new(ptrace.JSONMarshaler).MarshalTraces(got.Traces)
		if check.NoError(t, err); got.Items != 2 || !strings.Contains(string(text), tc.forwarded) {
			t.Errorf("%s was forwarded as %s", tc.body, text)
		}
		check.Equal(t, "delivered", fwd.Stats().Traces.Delivered, int64(2*i+2))
	}
}

func TestReceiverNamesTheFieldThatIsWrong(t *testing.T) {
	fwd, _ := receiverBefore(t, startCollector(t))
	const place = ", in resourceSpans[0].scopeSpans[0].spans[1]."
	for fields, says := range map[string]string{
		`"name":7`:                       "want a string, got a number" + place + "name",
		`"events":{}`:                    "want an array, got an object" + place + "events",
		`"events":[null]`:                "want an object, got null" + place + "events[0]",
		`"kind":"server"`:                "want a number" + place + "kind",
		`"flags":1.5`:                    "want a whole number" + place + "flags",
		`"flags":1e-999999`:              "want a whole number" + place + "flags",
		`"endTimeUnixNano":-1`:           "the number is out of range" + place + "endTimeUnixNano",
		`"spanId":"not hexadecimal!"`:    "of even length" + place + "spanId",
		attributeOf(`"boolValue":"yes"`): "want a boolean, got a string" + place + "attributes[0].value.boolValue",
		attributeOf(`"bytesValue":"*"`):  "want base64" + place + "attributes[0].value.bytesValue",
	} {
		if w := postTo(fwd.Handler(), "traces", "", spanWith(fields)); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), says) {
			t.Errorf("%s: got %d %s", fields, w.Code, w.Body)
		}
	}
}

func TestReceiverAnswersAnIdleSenderWithPlainSuccess(t *testing.T) {
	collector := startCollector(t)
	fwd, _ := receiverBefore(t, collector)
	for _, body := range []string{"", "{}", " { }\n", `{"resourceMetrics":[]}`, `{"resourceMetrics":[{"resource":{},"scopeMetrics":[{"metrics":[{"sum":{}}]}]}]}`} {
		w := postTo(fwd.Handler(), "metrics", "gzip", zipped(t, strings.NewReader(body)))
		check.Equal(t, "the answer to "+body, []any{w.Code, w.Body.String()}, []any{http.StatusOK, "{}"})
	}
	check.Equal(t, "requests", len(collector.Requests()), 0)
}

func TestReceiverKeepsNoSenderWaitingForADistantBackend(t *testing.T) {
	inBubble(t, pdata, wires[0], func(r *rig) {
		fwd, err := otlp.NewForwarder(r.Context(), r.options()...)
		check.NoError(r, err)
		r.collector.Always(otlptest.Accept().After(200 * time.Millisecond))
		handler := fwd.Handler()
		var senders sync.WaitGroup
		for range 1000 {
			senders.Go(func() {
				start := time.Now()
				if w := postTo(handler, "traces", "", spanWith("")); w.Code != http.StatusOK || time.Since(start) > time.Second {
					r.Errorf("got %d after %v", w.Code, time.Since(start))
				}
			})
			time.Sleep(10 * time.Millisecond)
		}
		senders.Wait()
		check.NoError(r, fwd.Shutdown(r.Context()))
		check.Equal(r, "items", r.collector.Items(), 2000)
	})
}
