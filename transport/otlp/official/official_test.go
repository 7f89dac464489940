package official_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/official"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestOfficialRequestsSurviveAnOutage(t *testing.T) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	for contentType, encoding := range map[string]otlptracehttp.Encoding{
		"application/x-protobuf": otlptracehttp.EncodingProtobuf, "application/json": otlptracehttp.EncodingJSON,
	} {
		check.InBubble(t, func(t *testing.T) {
			collector, err := otlptest.Start(otlptest.InMemory())
			check.NoError(t, err)
			defer collector.Stop()
			collector.Script(otlptest.Throttle(30*time.Second), otlptest.Fail(http.StatusRequestEntityTooLarge, ""))

			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector/prefix")
			provider := sdktrace.NewTracerProvider()
			exp, err := official.NewTraceExporter(t.Context(), []otlptracehttp.Option{
				otlptracehttp.WithHeaders(map[string]string{"Tenant": "blue"}),
				otlptracehttp.WithCompression(otlptracehttp.GzipCompression),
				otlptracehttp.WithEncoding(encoding),
			}, otlp.WithHTTPClient(&http.Client{Transport: &http.Transport{DialContext: collector.Dial}}), otlp.WithTracerProvider(provider))
			check.NoError(t, err)
			check.Equal(t, "requests made by the constructor", len(collector.Requests()), 0)
			provider.RegisterSpanProcessor(otlp.NewSpanProcessor(exp))

			for range 2000 {
				_, span := provider.Tracer("app").Start(context.Background(), "work")
				span.End()
				time.Sleep(5 * time.Millisecond)
			}
			time.Sleep(time.Minute)
			requests := collector.Requests()
			time.Sleep(time.Hour)
			check.Equal(t, "requests while idle", len(collector.Requests()), len(requests))
			check.NoError(t, provider.Shutdown(t.Context()))

			work := 0
			for _, req := range requests {
				check.Equal(t, "request", []string{req.Path, req.Header.Get("Tenant"), req.Header.Get("Content-Encoding"), req.Header.Get("Content-Type")},
					[]string{"/prefix/v1/traces", "blue", "gzip", contentType})
				for _, rs := range req.Traces.ResourceSpans().All() {
					if scope := rs.ScopeSpans().At(0); req.Accepted && scope.Scope().Name() == "app" {
						work += scope.Spans().Len()
					}
				}
			}
			check.Equal(t, "spans", work, 2000)
			check.Equal(t, "the hint was obeyed", requests[1].Time.Sub(requests[0].Time) >= 30*time.Second, true)
			check.Equal(t, "stats", exp.Stats(), otlp.Stats{Delivered: collector.Items()})
		})
	}
}

func TestASpoolKeepsWhatIsLeft(t *testing.T) {
	collector, err := otlptest.Start()
	check.NoError(t, err)
	defer collector.Stop()
	collector.Always(otlptest.Throttle(time.Minute))
	exp, err := official.NewTraceExporter(t.Context(), []otlptracehttp.Option{otlptracehttp.WithEndpoint(collector.Addr()), otlptracehttp.WithInsecure()},
		otlp.WithSpool(t.TempDir()))
	check.NoError(t, err)
	check.NoError(t, exp.ExportSpans(t.Context(), tracetest.SpanStubs{{Name: "work"}}.Snapshots()))
	check.NoError(t, exp.Shutdown(t.Context()))
	check.Equal(t, "spans left in the spool", exp.Stats().Queued, 1)
}
