package otlp_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/grpc"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// env holds variables without their OTEL_EXPORTER_OTLP_.
type env map[string]string

func (e env) set(t *testing.T) {
	for name, value := range e {
		t.Setenv("OTEL_EXPORTER_OTLP_"+name, value)
	}
}

// describer sums up each request in a line, and sends nothing.
func describer(into *string) testkit.RoundTripper {
	return func(req *http.Request) (*http.Response, error) {
		*into = req.URL.String()
		for _, name := range []string{"Content-Encoding", "A", "B"} {
			if value := req.Header.Get(name); value != "" {
				*into += fmt.Sprintf(" %s=%s", name, value)
			}
		}
		if req.Header.Get("Content-Type") == "application/json" {
			*into += " json"
		}
		return answer(http.StatusOK, nil, nil), nil
	}
}

func describeRequest(t *testing.T, s signal, opts ...otlp.Option) (line string) {
	t.Helper()
	deliver(t, open(t, s, append(opts, through(describer(&line)))...))
	return line
}

// Each row is an option of ours beside the official one.
type both struct {
	ours   otlp.Option
	theirs otlptracehttp.Option
}

func endpoint(s string) both { return both{otlp.WithEndpoint(s), otlptracehttp.WithEndpoint(s)} }
func urlPath(s string) both  { return both{otlp.WithURLPath(s), otlptracehttp.WithURLPath(s)} }
func endpointURL(s string) both {
	return both{otlp.WithEndpointURL(s), otlptracehttp.WithEndpointURL(s)}
}

func TestSettingsAddressRequestsAsTheOfficialExporterDoes(t *testing.T) {
	insecure := both{otlp.WithInsecure(), otlptracehttp.WithInsecure()}
	headers := map[string]string{"b": "option", "bad name": "x"}
	for _, vars := range []env{
		{},
		{"ENDPOINT": "http://a:1"},
		{"ENDPOINT": " HTTPS://a:1/prefix/ "},
		{"ENDPOINT": "http://[::1]:1/a%2Fb"},
		{"ENDPOINT": "http://user:pass@a/v1/traces?q=1"},
		{"ENDPOINT": "http://a:1", "TRACES_ENDPOINT": "https://b:2"},
		{"ENDPOINT": "https://a:1", "TRACES_ENDPOINT": "http://b:2/own/path/"},
		{"ENDPOINT": "http://a:1", "TRACES_ENDPOINT": "http://%zz"},
		{"ENDPOINT": "http://a:1", "LOGS_ENDPOINT": "http://b:2"},
		{"ENDPOINT": "//a:1/prefix"},
		{"ENDPOINT": "https://a:1", "TRACES_ENDPOINT": "//b:2", "INSECURE": "true"},
		{"ENDPOINT": "http://a:1//one//two/../%2e/"},
		{"TRACES_ENDPOINT": "http://a:1//one//%2F//"},
		{"INSECURE": " TRUE "},
		{"INSECURE": "true", "TRACES_INSECURE": "yes"},
		{"INSECURE": "true", "ENDPOINT": "https://a:1"},
		{"INSECURE": "false", "ENDPOINT": "http://a:1"},
		{"INSECURE": "true", "ENDPOINT": "tcp://a:1"},
		{"HEADERS": " a = one%20two=3 ,junk,b=%zz,,bad name=1"},
		{"HEADERS": "a=1", "TRACES_HEADERS": "b=2"},
		{"COMPRESSION": "GZip"},
		{"COMPRESSION": "gzip", "TRACES_COMPRESSION": "none"},
		{"COMPRESSION": "gzip", "TRACES_COMPRESSION": "brotli"},
		{"PROTOCOL": "http/json"},
		{"PROTOCOL": "http/json", "TRACES_PROTOCOL": "grpc"},
		{"CERTIFICATE": "missing.pem", "CLIENT_KEY": "alone.pem", "TIMEOUT": "10s", "ENDPOINT": "http://a:1"},
	} {
		for i, opts := range [][]both{
			{},
			{endpoint("c:3")},
			{insecure, urlPath(" custom path ")},
			{urlPath("")},
			{endpointURL("http://c:3")},
			{insecure, endpointURL("https://c:3/x%2Fy"), endpoint("[::2]:4")},
			{urlPath("/first"), endpointURL("http://c/second")},
			{
				{otlp.WithHeaders(headers), otlptracehttp.WithHeaders(headers)},
				{otlp.WithCompression(otlp.NoCompression), otlptracehttp.WithCompression(otlptracehttp.NoCompression)},
				{otlp.WithEncoding(otlp.EncodingProtobuf), otlptracehttp.WithEncoding(otlptracehttp.EncodingProtobuf)},
			},
		} {
			t.Run(fmt.Sprint(vars, i), func(t *testing.T) {
				vars.set(t)
				var want string
				var ours []otlp.Option
				theirs := []otlptracehttp.Option{otlptracehttp.WithHTTPClient(&http.Client{Transport: describer(&want)})}
				for _, opt := range opts {
					ours, theirs = append(ours, opt.ours), append(theirs, opt.theirs)
				}
				official, err := otlptracehttp.New(t.Context(), theirs...)
				check.NoError(t, err)
				check.NoError(t, official.ExportSpans(t.Context(), spansOf([]int{1}, "")))
				check.Equal(t, "request", describeRequest(t, traces, ours...), want)
			})
		}
	}
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	for _, tc := range []struct {
		signal signal
		vars   env
		opt    otlp.Option
		want   string
	}{
		{traces, env{"ENDPOINT": "collector:4318"}, nil, "https://collector:4318/v1/traces"},
		{traces, env{"TRACES_ENDPOINT": "10.0.0.1:4318/", "INSECURE": "true"}, nil, "http://10.0.0.1:4318/v1/traces"},
		{traces, env{"TRACES_ENDPOINT": "http://a/v1/traces/"}, nil, "http://a/v1/traces"},
		{traces, env{"ENDPOINT": "http://a//"}, nil, "http://a/v1/traces"},
		{traces, env{"PROTOCOL": " HTTP/JSON ", "COMPRESSION": "ZSTD"}, nil, "https://localhost:4318/v1/traces Content-Encoding=zstd json"},
		{traces, nil, otlp.WithEndpoint(" HTTP://a:1/ "), "http://a:1/v1/traces"},
		{traces, nil, otlp.WithEndpoint("http://a:1/own/path"), "http://a:1/own/path"},
		{traces, env{"ENDPOINT": "http://a"}, otlp.WithEndpoint(""), "http://a/v1/traces"},
		{traces, nil, otlp.WithEndpointURL("//a:1/own"), "https://a:1/own"},
		{traces, nil, otlp.WithEndpoint("//a:1"), "https://a:1/v1/traces"},
		{traces, nil, otlp.WithEndpointURL("a:1"), "https://a:1/v1/traces"},
		{traces, nil, otlp.WithHeaders(map[string]string{"A" + " ": "token\n", "B": "two\nlines"}), "https://localhost:4318/v1/traces A=token"},
		{metrics, env{"ENDPOINT": "http://a/p", "TRACES_HEADERS": "a=1", "METRICS_HEADERS": "b=2"}, nil, "http://a/p/v1/metrics B=2"},
		{logs, env{"ENDPOINT": "http://a", "LOGS_ENDPOINT": "http://b/l", "LOGS_PROTOCOL": "http/json"}, nil, "http://b/l json"},
		{traces, env{"ENDPOINT": `"http://a:1/p"`, "HEADERS": `'a=1,b=2'`}, nil, "http://a:1/p/v1/traces A=1 B=2"},
		{traces, env{"ENDPOINT": "\uFEFF'http://a'\r", "HEADERS": `"a=1", "b"='x y'`}, nil, "http://a/v1/traces A=1 B=x y"},
		{traces, env{"ENDPOINT": `""`, "HEADERS": `a=%22x%22,b=k="v"`}, nil, `https://localhost:4318/v1/traces A="x" B=k="v"`},
		{traces, env{"ENDPOINT": "http://a:1/staging  # for now"}, nil, "http://a:1/staging/v1/traces"},
		{traces, nil, otlp.WithEndpointURL(`"http://a:1/quoted"`), "http://a:1/quoted"},
		{traces, nil, otlp.WithEndpoint(`'a:2'`), "https://a:2/v1/traces"},
		{traces, nil, otlp.WithURLPath(`"/quoted"`), "https://localhost:4318/quoted"},
		{pdata, nil, otlp.WithEndpointURL("http://a/p/"), "http://a/p/v1/traces"},
		{pdata, env{"TRACES_ENDPOINT": "http://a/t"}, nil, "http://a/t"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			tc.vars.set(t)
			opts := []otlp.Option{quickly}
			if tc.opt != nil {
				opts = append(opts, tc.opt)
			}
			check.Equal(t, "request", describeRequest(t, tc.signal, opts...), tc.want)
		})
	}
}

func TestABadVariableIsReportedByNameAndIgnored(t *testing.T) {
	for name, value := range (env{
		"ENDPOINT": "http://user:hunter22@%zz", "METRICS_ENDPOINT": "::1:4318", "HEADERS": "hunter22", "METRICS_HEADERS": "a=hunter22%0Ax",
		"COMPRESSION": "hunter22", "PROTOCOL": "hunter22", "TIMEOUT": "-1", "METRICS_TIMEOUT": "9223372036854775807", "INSECURE": "1",
		"CERTIFICATE": "settings_test.go", "CLIENT_CERTIFICATE": "missing.pem",
		"METRICS_TEMPORALITY_PREFERENCE": "hunter22", "METRICS_DEFAULT_HISTOGRAM_AGGREGATION": "hunter22",
	}) {
		t.Run(name, func(t *testing.T) {
			env{name: value}.set(t)
			heard := listen(t)
			check.Equal(t, "request", describeRequest(t, metrics), "https://localhost:4318/v1/metrics")
			check.Equal(t, "reports", []int{len(heard.with("")), len(heard.with("OTEL_EXPORTER_OTLP_" + name))}, []int{1, 1})
			check.Equal(t, "secrets", heard.with("hunter22"), nil)
		})
	}
}

func TestAskingForGRPCSaysWhatToImport(t *testing.T) {
	env{"PROTOCOL": "grpc"}.set(t)
	heard := listen(t)
	check.Equal(t, "request", describeRequest(t, traces), "https://localhost:4318/v1/traces")
	check.Equal(t, "reports", len(heard.with("transport/otlp/otlpgrpc")), 1)
}

func TestURLSecretsAppearNowhere(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithEndpointURL("http://user:hunter22@collector/v1/traces?key=hunter22"))
		r.collector.Script(otlptest.Fail(http.StatusNotFound, ""), otlptest.Reset())
		err := r.export(1)
		check.ErrorHas(r, err, "http://collector/v1/traces")
		r.queue(1, 1)
		r.sleep(time.Second)
		r.wantReports("user info and query are not sent", 1)
		shown := fmt.Sprint(err, r.reports.with(""))
		for _, span := range r.recording.Ended() {
			shown += fmt.Sprint(span.Status(), span.Attributes())
		}
		if strings.Contains(shown, "hunter22") {
			r.Error(shown)
		}
	})
}

func TestTimeoutPrecedence(t *testing.T) {
	for want, opts := range map[time.Duration][]otlp.Option{
		2 * time.Second: nil,
		3 * time.Second: {otlp.WithTimeout(3 * time.Second)},
		5 * time.Minute: {otlp.WithTimeout(0)},
	} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			env{"TIMEOUT": "1000", "TRACES_TIMEOUT": " 2000 "}.set(r.T)
			r.start(opts...)
			r.collector.Script(otlptest.Hang())
			r.queue(1, 1)
			r.sleep(time.Hour)
			r.wantRequestsAt(0, want/time.Millisecond+100)
		})
	}
}

func TestAnUnusableOptionFailsByName(t *testing.T) {
	id := check.NewIdentity(t)
	for name, opts := range map[string][]otlp.Option{
		"WithEndpoint:":         {otlp.WithEndpoint("a:99999")},
		"WithEndpointURL":       {otlp.WithEndpointURL("http://user:hunter22@a b")},
		"WithCompression":       {otlp.WithCompression(7)},
		"WithTLSClientConfig":   {otlp.WithInsecure(), otlp.WithTLSClientConfig(new(tls.Config))},
		"WithClientCertificate": {otlp.WithClientCertificate(id.CertFile, id.CertFile)},
		"beside WithHTTPClient": {otlp.WithClientCertificate(id.CertFile, id.KeyFile), otlp.WithHTTPClient(new(http.Client))},
		"WithQueueBytes":        {otlp.WithQueueBytes(0)},
		"WithConcurrency":       {otlp.WithConcurrency(-1)},
		"WithBreaker":           {otlp.WithBreaker(1, 0)},
		"WithSharedSpool":       {otlp.WithSharedSpool("")},
		"WithRejectedBytes":     {otlp.WithRejectedBytes(-1)},
		"WithSpool: the dir":    {otlp.WithSpool(" ")},
		"WithSpool: mkdir":      {otlp.WithSpool(filepath.Join(id.CertFile, "x"))},
		"WithoutQueue":          {otlp.WithSpool(t.TempDir()), otlp.WithoutQueue()},
		"WithDialOption":        {otlpgrpc.WithDialOption(grpc.WithUserAgent(""))},
	} {
		_, err := otlp.NewTraceExporter(t.Context(), opts...)
		if check.ErrorHas(t, err, name); err != nil && strings.Contains(err.Error(), "hunter22") {
			t.Error(err)
		}
	}
}

func TestMetricSelectors(t *testing.T) {
	const delta, cumulative = metricdata.DeltaTemporality, metricdata.CumulativeTemporality
	selected := func(opts ...otlp.Option) []any {
		exp, err := otlp.NewMetricExporter(t.Context(), opts...)
		check.NoError(t, err)
		check.NoError(t, exp.Shutdown(t.Context()))
		return []any{
			exp.Temporality(sdkmetric.InstrumentKindCounter), exp.Temporality(sdkmetric.InstrumentKindObservableCounter),
			fmt.Sprintf("%T", exp.Aggregation(sdkmetric.InstrumentKindHistogram)), fmt.Sprintf("%T", exp.Aggregation(sdkmetric.InstrumentKindCounter)),
		}
	}
	defaults := []any{cumulative, cumulative, "metric.AggregationExplicitBucketHistogram", "metric.AggregationSum"}
	check.Equal(t, "by default", selected(), defaults)
	env{"METRICS_TEMPORALITY_PREFERENCE": " Delta"}.set(t)
	check.Equal(t, "delta", selected()[:2], []any{delta, delta})
	env{"METRICS_TEMPORALITY_PREFERENCE": "LowMemory", "METRICS_DEFAULT_HISTOGRAM_AGGREGATION": "BASE2_exponential_bucket_histogram"}.set(t)
	check.Equal(t, "variables", selected(), []any{delta, cumulative, "metric.AggregationBase2ExponentialHistogram", "metric.AggregationSum"})
	check.Equal(t, "options", selected(otlp.WithTemporalitySelector(sdkmetric.DefaultTemporalitySelector),
		otlp.WithAggregationSelector(sdkmetric.DefaultAggregationSelector)), defaults)
}
