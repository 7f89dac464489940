// Package official puts holdfast's delivery underneath the official otlptrace
// and otlptracehttp exporters, for programs that must keep those.
package official

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
	"github.com/holdfast/holdfast/transport/otlp"
)

// NewTraceExporter returns an exporter whose spans otlptracehttp encodes, and
// whose requests go where and how otlptracehttp would send them: its URL,
// headers, encoding and compression, from officialOpts and the variables.
// Everything after that is as for [otlp.NewTraceExporter] with opts.
//
// These official options are overridden, and have no effect: WithHTTPClient,
// WithTLSClientConfig, WithProxy, WithTimeout, WithRetry, WithMaxRequestSize
// and WithMaxResponseSize. Give their namesakes from package otlp in opts, or
// use the variables.
//
// An option for a spool is refused; [NewClient] takes one.
func NewTraceExporter(ctx context.Context, officialOpts []otlptracehttp.Option, opts ...otlp.Option) (*otlp.TraceExporter, error) {
	// The official options are opaque, so read them off a request. It goes no
	// further than the interceptor.
	var sample *http.Request
	configured, err := newEncoder(ctx, officialOpts)
	if err == nil {
		sample, _, err = configured.intercept(tracetest.SpanStubs{{}}.Snapshots())
	}
	// The queue holds plain protobuf, which it can split. The wire applies the
	// encoding and the compression to each request.
	protobuf, protobufErr := newEncoder(ctx, officialOpts,
		otlptracehttp.WithEncoding(otlptracehttp.EncodingProtobuf),
		otlptracehttp.WithCompression(otlptracehttp.NoCompression))
	if err := cmp.Or(err, protobufErr); err != nil {
		return nil, fmt.Errorf("holdfast: otlptracehttp: %w", err)
	}

	return otlp.NewTraceExporter(ctx, slices.Concat([]otlp.Option{addressedLike(sample)}, opts, []otlp.Option{
		func(s *config.Settings) {
			s.EncodeSpans = protobuf.encode
			if s.Store.SpoolDir != "" {
				s.Fail(s.Store.Option(), errors.New("is not offered underneath otlptracehttp; use NewClient or otlp.NewTraceExporter"))
			}
		},
	})...)
}

func addressedLike(sample *http.Request) otlp.Option {
	return func(s *config.Settings) {
		s.Primary.Host, s.Primary.Path, s.Primary.Insecure = sample.URL.Host, sample.URL.EscapedPath(), sample.URL.Scheme == "http"
		s.Primary.JSON = sample.Header.Get("Content-Type") == "application/json"
		s.Primary.Compression = sample.Header.Get("Content-Encoding")
		s.Primary.Headers = map[string]string{}
		for name := range sample.Header {
			if name != "Content-Type" && name != "Content-Encoding" {
				s.Primary.Headers[name] = sample.Header.Get(name)
			}
		}
	}
}

// encoder is an official exporter whose requests are intercepted. It has no
// goroutine or connection, and so needs no shutdown.
type encoder struct{ exporter sdktrace.SpanExporter }

func newEncoder(ctx context.Context, opts []otlptracehttp.Option, overrides ...otlptracehttp.Option) (encoder, error) {
	exporter, err := otlptracehttp.New(context.WithoutCancel(ctx), slices.Concat(opts, overrides, []otlptracehttp.Option{
		otlptracehttp.WithHTTPClient(&http.Client{Transport: interceptor{}}),
		otlptracehttp.WithRetry(otlptracehttp.RetryConfig{}),
		otlptracehttp.WithMaxRequestSize(0),
	})...)
	return encoder{exporter}, err
}

// encode encodes the exporters' own spans apart from the others,
// as encode.Spans does.
func (e encoder) encode(spans []sdktrace.ReadOnlySpan) (program, own encode.Payload) {
	var users, owns []sdktrace.ReadOnlySpan
	for _, s := range spans {
		if s == nil {
			continue
		}
		switch scope := s.InstrumentationScope(); selftrace.KindOf(s, s.SpanContext().TraceID(), &scope) {
		case selftrace.User:
			users = append(users, s)
		case selftrace.Own:
			owns = append(owns, s)
		}
	}
	program, own = e.payload(users), e.payload(owns)
	own.Own = true
	return program, own
}

func (e encoder) payload(spans []sdktrace.ReadOnlySpan) encode.Payload {
	_, data, err := e.intercept(spans)
	if err != nil {
		return encode.Payload{Skipped: len(spans), WhySkipped: err}
	}
	return encode.Payload{Data: data, Items: len(spans)}
}

// intercept returns the request that the encoder makes for spans, and its body.
func (e encoder) intercept(spans []sdktrace.ReadOnlySpan) (*http.Request, []byte, error) {
	var c capture
	err := e.exporter.ExportSpans(context.WithValue(context.Background(), captureKey{}, &c), spans)
	return c.request, c.body, err
}

type (
	captureKey struct{}
	capture    struct {
		request *http.Request
		body    []byte
	}
)

// interceptor keeps a request, and answers it with a success.
type interceptor struct{}

func (interceptor) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	defer req.Body.Close()
	c := req.Context().Value(captureKey{}).(*capture)
	c.request = req
	if c.body, err = io.ReadAll(req.Body); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Request: req}, nil
}
