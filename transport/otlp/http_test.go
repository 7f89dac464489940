package otlp_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// Over real sockets, these keep a slow machine from changing the outcome.
var (
	patient = []otlp.Option{otlp.WithAnswerWait(time.Minute), otlp.WithFlushPatience(time.Minute), otlp.WithTimeout(time.Minute), quickly}
	quickly = otlp.WithPolicy(resilience.Forever().Base(time.Millisecond).Cap(10 * time.Millisecond))
)

func openAt(t *testing.T, endpoint string, opts ...otlp.Option) sender {
	t.Helper()
	return open(t, traces, append(append([]otlp.Option{otlp.WithEndpoint(endpoint)}, patient...), opts...)...)
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// deliver sends three items, and waits for them to be delivered.
func deliver(t *testing.T, exp sender) {
	t.Helper()
	check.NoError(t, exp.send(t.Context(), upTo(0, 3), "padding"))
	check.NoError(t, exp.ForceFlush(t.Context()))
}

func through(f testkit.RoundTripper) otlp.Option {
	return otlp.WithHTTPClient(&http.Client{Transport: f})
}

func answer(status int, header http.Header, body []byte) *http.Response {
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(bytes.NewReader(body))}
}

func TestRetryAfterForms(t *testing.T) {
	const curve = 100 * time.Millisecond
	date := func(d time.Duration) string {
		return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(d).Format(http.TimeFormat)
	}
	for _, tc := range []struct {
		retryAfter, date string
		want             time.Duration
	}{
		{"7", "", 7 * time.Second},
		{date(9 * time.Second), "", 9 * time.Second},
		{date(-time.Hour + 4*time.Second), date(-time.Hour), 4 * time.Second},
		{date(-time.Hour), "", curve},
		{"0", "", curve},
		{"-3", "", curve},
		{"later", "", curve},
		{strings.Repeat("9", 30), "", 10 * time.Minute},
	} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			var requests atomic.Int32
			r.start(through(func(*http.Request) (*http.Response, error) {
				if requests.Add(1) == 1 {
					return answer(503, http.Header{"Retry-After": {tc.retryAfter}, "Date": {tc.date}}, nil), nil
				}
				check.Equal(r, "the wait for "+tc.retryAfter, time.Since(r.began), tc.want)
				return answer(200, nil, nil), nil
			}))
			r.queue(1, 1)
			r.sleep(time.Hour)
			r.wantStats(otlp.Stats{Delivered: 1})
			attempts := r.recording.Attempts()
			check.Equal(r, "statuses", attempts.Strings(semconv.HTTPResponseStatusCodeKey), []string{"503", "200"})
			check.Equal(r, "error types", attempts.Strings(semconv.ErrorTypeKey), []string{"503", ""})
			check.Equal(r, "resends", attempts.Strings(semconv.HTTPRequestResendCountKey), []string{"", "1"})
			check.Equal(r, "server", attempts.Strings(semconv.ServerAddressKey), []string{"localhost", "localhost"})
		})
	}
}

func TestNetworkFailuresAreRetried(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		failures := []error{&net.DNSError{Err: "no such host", IsNotFound: true}, io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded}
		r.start(through(func(*http.Request) (_ *http.Response, err error) {
			if len(failures) == 0 {
				return answer(200, nil, nil), nil
			}
			err, failures = failures[0], failures[1:]
			return nil, err
		}))
		r.queue(1, 1)
		r.sleep(time.Minute)
		check.Equal(r, "error types", r.recording.Attempts().Strings(semconv.ErrorTypeKey), []string{"dns", "eof", "eof", "timeout", ""})
	})
}

func TestRefusedAndResetConnectionsAreRetried(t *testing.T) {
	collector := startCollector(t)
	collector.Stop()
	exp := openAt(t, collector.URL())
	check.NoError(t, exp.send(t.Context(), upTo(3, 5), ""))
	collector.Script(otlptest.Reset(), otlptest.Reset())
	check.NoError(t, collector.Restart())
	deliver(t, exp)
	check.Equal(t, "items", sorted(accepted(collector)), upTo(0, 5))
}

func TestAnySuccessBodyIsOneDelivery(t *testing.T) {
	labelled := func(contentType, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			_, _ = io.WriteString(w, body)
		}
	}
	for name, handler := range map[string]http.HandlerFunc{
		"empty":             func(http.ResponseWriter, *http.Request) {},
		"no content":        func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) },
		"text as protobuf":  labelled("application/x-protobuf", "OK, thanks"),
		"JSON as protobuf":  labelled("application/x-protobuf", `{"partialSuccess":{}}`),
		"text as JSON":      labelled("application/json", "OK"),
		"protobuf as HTML":  labelled("text/html", "\n\x02\b\x03"),
		"a malformed label": labelled(";;", "x"),
		"truncated": func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Length", "100")
			labelled("application/x-protobuf", "\n\x20\b")(w, req)
		},
		"endless": func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 64<<10))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			exp := openAt(t, serve(t, func(w http.ResponseWriter, req *http.Request) {
				requests.Add(1)
				handler(w, req)
			}))
			deliver(t, exp)
			check.Equal(t, "stats", exp.Stats(), otlp.Stats{Delivered: 3})
			check.Equal(t, "requests", requests.Load(), 1)
		})
	}
}

type endless struct{ read atomic.Int64 }

func (e *endless) Read(p []byte) (int, error) {
	e.read.Add(int64(len(p)))
	return len(p), nil
}

func TestAtMost4MiBOfAnAnswerIsRead(t *testing.T) {
	body := new(endless)
	exp := openAt(t, "", through(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusBadRequest, Body: io.NopCloser(body)}, nil
	}), otlp.WithStrictRetries())
	err := exp.send(t.Context(), []int{1}, "")
	check.ErrorIs(t, err, otlp.ErrRejected)
	check.Equal(t, "bytes read", body.read.Load(), 4<<20)
	if len(err.Error()) > 4096 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
}

func TestContentLengthIsAlwaysSent(t *testing.T) {
	endpoint := serve(t, func(w http.ResponseWriter, req *http.Request) {
		if req.ContentLength <= 0 || len(req.TransferEncoding) > 0 {
			w.WriteHeader(http.StatusLengthRequired)
		}
	})
	for _, compression := range []otlp.Compression{otlp.NoCompression, otlp.GzipCompression, otlp.ZstdCompression} {
		deliver(t, openAt(t, endpoint, otlp.WithCompression(compression)))
	}
}

func TestRedirects(t *testing.T) {
	secret := otlp.WithHeaders(map[string]string{"X-Api-Key": "hunter22"})
	for _, status := range []int{307, 308} {
		t.Run(fmt.Sprint(status, " is replayed, and headers stay with their origin"), func(t *testing.T) {
			collector := startCollector(t)
			origin := serve(t, func(w http.ResponseWriter, req *http.Request) {
				check.Equal(t, "the key at its origin", req.Header.Get("X-Api-Key"), "hunter22")
				next := "/moved"
				if req.URL.Path == next {
					next = collector.URL() + "/v1/traces"
				}
				http.Redirect(w, req, next, status)
			})
			deliver(t, openAt(t, origin, secret, otlp.WithCompression(otlp.GzipCompression)))
			check.Equal(t, "items", accepted(collector), upTo(0, 3))
			check.Equal(t, "the key elsewhere", collector.Requests()[0].Header.Get("X-Api-Key"), "")
		})
	}
	for _, status := range []int{301, 302, 303, 307} {
		t.Run(fmt.Sprint(status, " to a login page or in a loop is no delivery"), func(t *testing.T) {
			exp := openAt(t, serve(t, func(w http.ResponseWriter, req *http.Request) {
				if req.Method == http.MethodPost {
					http.Redirect(w, req, "/login?token=hunter22", status)
				}
			}))
			check.ErrorHas(t, exp.send(t.Context(), []int{1}, ""), fmt.Sprint("HTTP ", status))
			check.Equal(t, "stats", exp.Stats(), otlp.Stats{Queued: 1})
		})
	}
	t.Run("a tenant's data does not go where its header cannot", func(t *testing.T) {
		collector := startCollector(t)
		origin := serve(t, http.RedirectHandler(collector.URL(), http.StatusTemporaryRedirect).ServeHTTP)
		exp := openAt(t, origin, func(s *config.Settings) { s.Primary.NeedsHeaders = true }) // as the relay sets it
		check.ErrorIs(t, exp.send(t.Context(), []int{1}, ""), otlp.ErrQueued)
		check.Equal(t, "requests elsewhere", len(collector.Requests()), 0)
	})
	t.Run("TLS is not given up", func(t *testing.T) {
		collector := startCollector(t)
		secure := httptest.NewTLSServer(http.RedirectHandler(collector.URL(), http.StatusTemporaryRedirect))
		defer secure.Close()
		exp := openAt(t, secure.URL, otlp.WithHTTPClient(secure.Client()))
		check.ErrorIs(t, exp.send(t.Context(), []int{1}, ""), otlp.ErrQueued)
		check.Equal(t, "requests in the clear", len(collector.Requests()), 0)
	})
}

func TestATransportThatMisbehavesSpoilsNoLaterRequest(t *testing.T) {
	var paths []string
	var bodies []io.Reader
	exp := openAt(t, "", through(func(req *http.Request) (*http.Response, error) {
		req.URL.Path = "/tenant" + req.URL.Path
		paths, bodies = append(paths, req.URL.Path), append(bodies, req.Body)
		return answer(http.StatusOK, nil, nil), nil
	}))
	deliver(t, exp)
	deliver(t, exp)
	check.Equal(t, "paths", paths, []string{"/tenant/v1/traces", "/tenant/v1/traces"})
	late, err := io.ReadAll(bodies[0]) // whose buffer may hold another batch by now
	check.Equal(t, "a late read", []any{len(late), err != nil}, []any{0, true})
}

func TestAllocationsDoNotGrowWithTheBatch(t *testing.T) {
	exp := openAt(t, "", through(func(*http.Request) (*http.Response, error) { return answer(http.StatusOK, nil, nil), nil }))
	traces, batch := exp.exporter.(*otlp.TraceExporter), spansOf(upTo(0, 512), "padding")
	if n := testing.AllocsPerRun(100, func() { check.NoError(t, traces.ExportSpans(t.Context(), batch)) }); n > 150 {
		t.Errorf("%v allocations", n)
	}
}

// A module that is added here is added to every user's program.
func TestLinksOnlyTheseModules(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output()
	check.NoError(t, err)
	linked := slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
	check.Equal(t, "modules", linked, strings.Fields(`
		github.com/cespare/xxhash/v2
		github.com/dustin/go-humanize
		github.com/go-logr/logr
		github.com/go-logr/stdr
		github.com/gofrs/flock
		github.com/google/uuid
		github.com/hashicorp/go-version
		github.com/json-iterator/go
		github.com/klauspost/compress
		github.com/modern-go/concurrent
		github.com/modern-go/reflect2
		github.com/holdfast/holdfast
		go.opentelemetry.io/auto/sdk
		go.opentelemetry.io/collector/featuregate
		go.opentelemetry.io/collector/pdata
		go.opentelemetry.io/otel
		go.opentelemetry.io/otel/log
		go.opentelemetry.io/otel/metric
		go.opentelemetry.io/otel/sdk
		go.opentelemetry.io/otel/sdk/log
		go.opentelemetry.io/otel/sdk/metric
		go.opentelemetry.io/otel/trace
		go.uber.org/multierr
		golang.org/x/sync
		golang.org/x/sys
		google.golang.org/protobuf
	`))
}

func TestAnAnswerIsUnpackedWhateverTheHeadersAskFor(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = io.WriteString(w, zipped(t, strings.NewReader(`{"partialSuccess":{"rejectedSpans":"2"}}`)))
	})
	for _, accept := range []string{"gzip", "br, gzip", "identity"} {
		exp := openAt(t, url, otlp.WithHeaders(map[string]string{"Accept-Encoding": accept}))
		check.ErrorIs(t, exp.send(t.Context(), upTo(0, 5), ""), otlp.ErrRejected)
		check.Equal(t, "stats", exp.Stats(), otlp.Stats{Delivered: 3, Rejected: 2})
	}
}

func TestAStatusIsReadWithoutItsContentType(t *testing.T) {
	exp := openAt(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, "\x12\x07no good")
	}))
	check.ErrorHas(t, exp.send(t.Context(), []int{1}, ""), "Bad Request: no good")
}
