package otlp_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func receiverBefore(t *testing.T, collector *otlptest.Collector) (*otlp.Forwarder, string) {
	fwd, err := otlp.NewForwarder(t.Context(), append(patient, otlp.WithEndpoint(collector.URL()), otlp.WithMaxRequestSize(4000))...)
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
				fwd, url := receiverBefore(t, collector)
				exp := open(t, s, append(patient, otlp.WithEndpoint(url), otlp.WithEncoding(encoding), otlp.WithCompression(compression))...)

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
		{"POST /v1/traces", json, "", oneSpan + oneSpan, 400, "after top-level value"},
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
