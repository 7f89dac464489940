// Package official gives holdfast's delivery to programs that must keep the official
// otlptrace exporter, or the options of otlptracehttp.
package official

import (
	"context"
	"errors"
	"net/url"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/transport/otlp"
)

// NewTraceExporter is [otlp.NewTraceExporter] with the options of otlptracehttp, and then
// opts. Each official option applies as its namesake in package otlp does: for example,
// WithTimeout bounds one attempt. One that holdfast does not know is an error.
func NewTraceExporter(ctx context.Context, officialOpts []otlptracehttp.Option, opts ...otlp.Option) (*otlp.TraceExporter, error) {
	translated := func(s *config.Settings) {
		given, err := read(officialOpts, s.Primary.Insecure)
		if err != nil {
			s.Fail("otlptracehttp", err)
			return
		}
		given.address(s)
		for _, opt := range given.namesakes() {
			opt(s)
		}
	}
	return otlp.NewTraceExporter(ctx, append([]otlp.Option{translated}, opts...)...)
}

// address sets the parts of the URL that were given.
func (o *settings) address(s *config.Settings) {
	t := &o.Traces
	s.Primary.Insecure = t.Insecure
	switch t.Endpoint {
	case unsetText:
	case "":
		s.Fail("otlptracehttp.WithEndpoint or WithEndpointURL", errors.New("it has no host; a URL must begin with http:// or https://"))
	default:
		s.Primary.SetEndpoint(t.Endpoint, &s.Problems)
	}
	if t.URLPath != unsetText {
		s.Primary.Path = (&url.URL{Path: t.URLPath, RawPath: t.URLRawPath}).EscapedPath()
	}
}

// namesakes returns the other options that were given, as those of package otlp.
func (o *settings) namesakes() (opts []otlp.Option) {
	add := func(given bool, opt otlp.Option) {
		if given {
			opts = append(opts, opt)
		}
	}
	t := &o.Traces
	encoding := otlp.EncodingProtobuf
	if t.Protocol == protocolJSON {
		encoding = otlp.EncodingJSON
	}
	compression := otlp.NoCompression
	if t.Compression == otlptracehttp.GzipCompression {
		compression = otlp.GzipCompression
	}
	_, headersUnset := t.Headers[unsetText]

	add(t.TLSCfg != unsetTLS, otlp.WithTLSClientConfig(t.TLSCfg))
	add(t.Proxy != nil, otlp.WithProxy(t.Proxy))
	add(t.HTTPClient != nil, otlp.WithHTTPClient(t.HTTPClient))
	add(t.Timeout != unsetNumber, otlp.WithTimeout(t.Timeout))
	add(!headersUnset, otlp.WithHeaders(t.Headers))
	add(t.Protocol != unsetNumber, otlp.WithEncoding(encoding))
	add(t.Compression != unsetNumber, otlp.WithCompression(compression))
	add(t.MaxRequestSize != unsetNumber, otlp.WithMaxRequestSize(t.MaxRequestSize))
	add(t.MaxResponseSize != 0, otlp.WithMaxResponseSize(t.MaxResponseSize))
	add(o.RetryConfig.MaxInterval != unsetNumber, otlp.WithRetry(o.RetryConfig))
	return opts
}
