package official_test

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"testing"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/official"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func startCollector(t *testing.T, opts ...otlptest.Option) *otlptest.Collector {
	collector, err := otlptest.Start(opts...)
	check.NoError(t, err)
	t.Cleanup(collector.Stop)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL())
	return collector
}

// export gives two spans one attempt, and returns its error.
func export(t *testing.T, opts ...otlptracehttp.Option) error {
	t.Helper()
	exp, err := official.NewTraceExporter(t.Context(), append(opts, otlptracehttp.WithRetry(otlptracehttp.RetryConfig{})), otlp.WithoutQueue(), otlp.WithoutGaps())
	check.NoError(t, err)
	defer exp.Shutdown(t.Context()) //nolint:errcheck // it holds nothing
	return exp.ExportSpans(t.Context(), tracetest.SpanStubs{{Name: "work"}, {Name: "more work"}}.Snapshots())
}

func TestAPinnedAuthorityApplies(t *testing.T) {
	server := check.NewIdentity(t)
	collector := startCollector(t, otlptest.WithTLS(&tls.Config{Certificates: []tls.Certificate{server.Certificate}}))
	check.NoError(t, export(t, otlptracehttp.WithTLSClientConfig(&tls.Config{RootCAs: server.Pool})))

	t.Setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", server.CertFile) // which the option overrides
	check.ErrorHas(t, export(t, otlptracehttp.WithTLSClientConfig(&tls.Config{RootCAs: check.NewIdentity(t).Pool})), "certificate")
	check.Equal(t, "spans", collector.Items(), 2)
}

func TestARequiredProxyApplies(t *testing.T) {
	proxy, direct := startCollector(t), startCollector(t)
	check.NoError(t, export(t, otlptracehttp.WithProxy(func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL()) })))
	check.Equal(t, "spans at the proxy and past it", []int64{proxy.Items(), direct.Items()}, []int64{2, 0})
}

func TestAClientAndATimeoutApply(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		collector := startCollector(t, otlptest.InMemory())
		collector.Always(otlptest.Hang())
		began := time.Now()
		check.ErrorIs(t, export(t, otlptracehttp.WithTimeout(3*time.Second),
			otlptracehttp.WithHTTPClient(&http.Client{Transport: &http.Transport{DialContext: collector.Dial}})), otlp.ErrDropped)
		check.Equal(t, "requests", len(collector.Requests()), 1)
		check.Equal(t, "time", time.Since(began), 3*time.Second)
	})
}

func TestTheLimitOnRequestsApplies(t *testing.T) {
	collector := startCollector(t)
	check.ErrorIs(t, export(t, otlptracehttp.WithMaxRequestSize(1)), otlp.ErrDropped)
	check.Equal(t, "requests", len(collector.Requests()), 0)
}

func TestRequestsGoWhereAndHowTheOfficialExportersDo(t *testing.T) {
	collector := startCollector(t)
	variables := map[string]string{"ENDPOINT": collector.URL() + "/base", "HEADERS": "tenant=red", "COMPRESSION": "gzip", "PROTOCOL": "http/json"}
	for name, value := range variables {
		t.Setenv("OTEL_EXPORTER_OTLP_"+name, value)
	}
	for name, opts := range map[string][]otlptracehttp.Option{
		"none":           nil,
		"host":           {otlptracehttp.WithEndpoint(collector.Addr())},
		"URL":            {otlptracehttp.WithEndpointURL(collector.URL() + "/a%2Fb/c d")},
		"URL, no path":   {otlptracehttp.WithEndpointURL(collector.URL())},
		"path":           {otlptracehttp.WithEndpointURL(collector.URL() + "/a%2Fb"), otlptracehttp.WithURLPath("spans")},
		"empty path":     {otlptracehttp.WithURLPath("")},
		"padded path":    {otlptracehttp.WithURLPath(" /spans ")},
		"insecure later": {otlptracehttp.WithEndpointURL("https://" + collector.Addr()), otlptracehttp.WithInsecure()},
		"other headers":  {otlptracehttp.WithHeaders(map[string]string{"Tenant": "blue"})},
		"zero values": {otlptracehttp.WithHeaders(nil), otlptracehttp.WithCompression(otlptracehttp.NoCompression),
			otlptracehttp.WithEncoding(otlptracehttp.EncodingProtobuf), otlptracehttp.WithProxy(nil), otlptracehttp.WithTLSClientConfig(nil)},
		"JSON": {otlptracehttp.WithEncoding(otlptracehttp.EncodingJSON)},
	} {
		last := func() []string {
			requests := collector.Requests()
			r := requests[len(requests)-1]
			return []string{r.Path, r.Header.Get("Tenant"), r.Header.Get("Content-Encoding"), r.Header.Get("Content-Type")}
		}
		theirs, err := otlptracehttp.New(t.Context(), opts...)
		check.NoError(t, err)
		check.NoError(t, theirs.ExportSpans(t.Context(), tracetest.SpanStubs{{Name: "work"}}.Snapshots()))
		check.NoError(t, theirs.Shutdown(t.Context()))
		want := last()
		check.NoError(t, export(t, opts...))
		check.Equal(t, name, last(), want)
	}
}

func TestAnHTTPSOptionOverridesAPlainVariable(t *testing.T) {
	collector := startCollector(t)
	check.ErrorHas(t, export(t, otlptracehttp.WithEndpointURL("https://"+collector.Addr())), "HTTPS")
	check.Equal(t, "requests in plain text", len(collector.Requests()), 0)
}

// laterOption stands for an option that a later otlptracehttp might add.
type laterOption struct{ otlptracehttp.Option }

type laterConfig struct {
	Traces struct {
		Endpoint, URLPath, Signer             string
		TLSCfg                                *tls.Config
		Headers                               map[string]string
		Compression, Protocol, MaxRequestSize int
		Timeout                               time.Duration
	}
	RetryConfig otlp.RetryConfig
}

func (laterOption) ApplyHTTPOption(c laterConfig) laterConfig {
	c.Traces.Signer = "sigv4"
	return c
}

func TestAnOptionThatCannotApplyIsAnError(t *testing.T) {
	for want, opts := range map[string][]otlptracehttp.Option{
		"option 1 cannot be read": {nil},
		"Signer":                  {laterOption{}},
		"WithEndpointURL":         {otlptracehttp.WithEndpointURL("collector:4318")},
		"WithTLSClientConfig":     {otlptracehttp.WithInsecure(), otlptracehttp.WithTLSClientConfig(new(tls.Config))},
	} {
		_, err := official.NewTraceExporter(t.Context(), opts)
		check.ErrorHas(t, err, want)
	}
}
