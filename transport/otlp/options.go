package otlp

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/setting"
)

// This file has the options that address and shape requests, and
// options_delivery.go those that decide when to send them.

// An Option configures an exporter or a forwarder. Options override the
// OTEL_EXPORTER_OTLP_* and HOLDFAST_* variables, and later options override
// earlier ones. The settings that it writes to are internal, and may change.
type Option func(*config.Settings)

// WithEndpoint sets the backend's host and port. The default is
// localhost:4318. Given a URL, it also takes the scheme, and the path if there
// is one. An empty value changes nothing.
func WithEndpoint(endpoint string) Option {
	return func(s *config.Settings) { s.Primary.SetEndpoint(endpoint, &s.Problems) }
}

// WithEndpointURL sets the backend's scheme, host, port and path. As in the
// official exporters, the path is used as it is: /v1/traces is not added.
//
// It also takes host:port, which keeps TLS. An empty value changes nothing.
//
// [NewForwarder] and holdfast.Start differ: they take the path as a prefix, and add
// each signal's.
func WithEndpointURL(u string) Option {
	return func(s *config.Settings) { s.Primary.SetEndpointURL(u, &s.Problems) }
}

// WithFallback adds a destination that gets the data while those before it are not
// working: after three failures in a row, a timeout, or a Retry-After of more than
// 2 s. It may be given several times. All destinations share one queue, and traffic
// returns to a preferred one when it has accepted probes for 3 s.
//
// The options give the fallback's endpoint, which it needs, and its TLS, headers, proxy,
// compression and name. It inherits none of those, from options or variables. It
// does inherit the timeout, policy, breaker, concurrency and strictness, unless the
// options say otherwise. Options for the queue are an error.
//
// It uses the exporter's protocol, except that an endpoint from package otlpgrpc or an
// option for gRPC only means gRPC, and a URL with a path, port 4318 or an option
// for HTTP only means HTTP.
func WithFallback(opts ...Option) Option {
	plain := make([]config.Option, len(opts))
	for i, opt := range opts {
		plain[i] = opt
	}
	return func(s *config.Settings) { s.FallbackOptions = append(s.FallbackOptions, plain) }
}

// WithURLPath replaces the default path, such as /v1/traces. HTTP only.
func WithURLPath(path string) Option {
	return httpOnly("WithURLPath", func(s *config.Settings) { s.Primary.SetURLPath(path) })
}

// WithInsecure connects without TLS.
func WithInsecure() Option {
	return func(s *config.Settings) { s.Primary.Insecure = true }
}

// WithTLSClientConfig connects with a copy of tlsConfig, and overrides the
// certificate variables.
func WithTLSClientConfig(tlsConfig *tls.Config) Option {
	return func(s *config.Settings) { s.Primary.TLS, s.Primary.Roots = tlsConfig.Clone(), nil }
}

// WithClientCertificate presents the certificate in two PEM files. They are
// read again for each new connection, so they can be rotated.
func WithClientCertificate(certFile, keyFile string) Option {
	return func(s *config.Settings) {
		s.Primary.ClientCertificate = &config.KeyPair{CertFile: setting.Clean(certFile), KeyFile: setting.Clean(keyFile)}
	}
}

// WithHeaders sends headers with every request.
func WithHeaders(headers map[string]string) Option {
	return func(s *config.Settings) { s.Primary.Headers = headers }
}

// WithHeaderFunc calls f before each attempt for headers to add, so that a
// batch that has waited goes out with a fresh token. If f fails, the attempt
// has failed and the batch is kept. f must be safe for concurrent use, and
// return when ctx ends.
func WithHeaderFunc(f func(ctx context.Context) (map[string]string, error)) Option {
	return func(s *config.Settings) { s.Primary.HeaderFunc = f }
}

// Compression is a way to compress requests.
type Compression int

// The compressions.
const (
	NoCompression Compression = iota
	GzipCompression
	ZstdCompression
)

// WithCompression compresses requests. The default is not to.
func WithCompression(c Compression) Option {
	return func(s *config.Settings) {
		name, ok := map[Compression]string{NoCompression: "", GzipCompression: "gzip", ZstdCompression: "zstd"}[c]
		s.Primary.Compression = name
		if !ok {
			s.Fail("WithCompression", errors.New("unknown compression"))
		}
	}
}

// Encoding is a format of requests.
type Encoding int

// The encodings.
const (
	EncodingProtobuf Encoding = iota
	EncodingJSON
)

// WithEncoding sets the format of requests. The default is protobuf. HTTP only.
func WithEncoding(e Encoding) Option {
	return httpOnly("WithEncoding", func(s *config.Settings) { s.Primary.JSON = e == EncodingJSON })
}

// WithTimeout bounds one attempt, not all the retries of a batch as it does in
// the official exporters. The default is 10 s. Zero or less means 5 minutes.
//
// With [WithoutQueue], it also bounds the whole export call.
func WithTimeout(d time.Duration) Option {
	return func(s *config.Settings) { s.Primary.Backend.AttemptTimeout = d }
}

// WithMaxRequestSize bounds a request's bytes before compression. A larger
// batch is split. The default is 64 MiB for HTTP and 4 MiB for gRPC. Zero or
// less means no limit.
func WithMaxRequestSize(size int) Option {
	return func(s *config.Settings) { s.Primary.MaxRequestSize = size }
}

// WithMaxResponseSize bounds the bytes read of a response. The default is
// 4 MiB. Zero or less changes nothing. Over HTTP, a longer 2xx response is still
// a delivery.
func WithMaxResponseSize(size int64) Option {
	return func(s *config.Settings) {
		if size > 0 {
			s.Primary.MaxResponseSize = size
		}
	}
}

// HTTPTransportProxyFunc chooses a request's proxy, as [http.Transport.Proxy]
// does.
type HTTPTransportProxyFunc func(*http.Request) (*url.URL, error)

// WithProxy replaces [http.ProxyFromEnvironment]. HTTP only.
func WithProxy(proxy HTTPTransportProxyFunc) Option {
	return httpOnly("WithProxy", func(s *config.Settings) { s.Primary.Proxy = proxy })
}

// WithHTTPClient sends with c, which overrides the TLS and proxy settings, and
// also [WithTimeout] if it has a timeout. The client may be instrumented. Its
// idle connections are closed after a failure. HTTP only.
func WithHTTPClient(c *http.Client) Option {
	return httpOnly("WithHTTPClient", func(s *config.Settings) { s.Primary.HTTPClient = c })
}

// WithTemporalitySelector sets a [MetricExporter]'s temporality. The default
// is cumulative.
func WithTemporalitySelector(selector sdkmetric.TemporalitySelector) Option {
	return func(s *config.Settings) { s.Metrics.Temporality = selector }
}

// WithAggregationSelector sets a [MetricExporter]'s aggregations. The default
// is the SDK's.
func WithAggregationSelector(selector sdkmetric.AggregationSelector) Option {
	return func(s *config.Settings) { s.Metrics.Aggregation = selector }
}

// WithExportedSuccessSpans makes a [TraceExporter] also send the spans that exporters of
// any signal record for batches delivered at the first attempt. By default only the page
// and span processors see those, since in a quiet program they outnumber its own. The
// spans of retries, failures and transitions are sent either way.
func WithExportedSuccessSpans() Option {
	return func(s *config.Settings) { s.Spans.SendRoutine = true }
}

func httpOnly(name string, set Option) Option {
	return func(s *config.Settings) {
		s.OnlyFor(false, name)
		set(s)
	}
}
