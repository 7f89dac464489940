// Package contrib_test tries the recipes for contrib's autoexport and otelconf.
package contrib_test

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/metric"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "HOLDFAST_") {
			_ = os.Unsetenv(name)
		}
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	m.Run()
}

// startCollector fails each signal's first request, and points the variables at
// itself.
func startCollector(t *testing.T) *otlptest.Collector {
	collector, err := otlptest.Start()
	check.NoError(t, err)
	t.Cleanup(collector.Stop)
	var seen sync.Map
	collector.Decide(func(req otlptest.Request) otlptest.Reply {
		if _, again := seen.LoadOrStore(req.Path, true); !again {
			return otlptest.Fail(http.StatusServiceUnavailable, "")
		}
		return otlptest.Accept()
	})
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL())
	return collector
}

func emitOneOfEach(t *testing.T, tp trace.TracerProvider, mp metric.MeterProvider, lp log.LoggerProvider) {
	_, span := tp.Tracer("shop").Start(t.Context(), "checkout")
	span.End()
	orders, err := mp.Meter("shop").Int64Counter("orders")
	check.NoError(t, err)
	orders.Add(t.Context(), 1)
	lp.Logger("shop").Emit(t.Context(), log.Record{})
}

// wantOneOfEach checks that holdfast delivered them, and returns the requests.
func wantOneOfEach(t *testing.T, collector *otlptest.Collector) (accepted []otlptest.Request) {
	t.Helper()
	var spans, points, records int
	for _, req := range collector.Requests() {
		if agent := req.Header.Get("User-Agent"); !strings.HasPrefix(agent, "holdfast") {
			t.Errorf("%s came from %q", req.Path, agent)
		}
		if req.Accepted {
			accepted = append(accepted, req)
			spans, points, records = spans+req.Traces.SpanCount(), points+req.Metrics.DataPointCount(), records+req.Logs.LogRecordCount()
		}
	}
	check.Equal(t, "spans, points and records", []int{spans, points, records}, []int{1, 1, 1})
	return accepted
}

func TestAutoexportUsesHoldfastForOTLP(t *testing.T) {
	for _, tc := range []struct{ exporter, protocol, inPath string }{{"", "", "/v1/"}, {"otlp", "grpc", "Service/Export"}} {
		t.Run(tc.exporter+"/"+tc.protocol, func(t *testing.T) {
			collector := startCollector(t)
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", tc.protocol)
			for _, signal := range []string{"TRACES", "METRICS", "LOGS"} {
				t.Setenv("OTEL_"+signal+"_EXPORTER", tc.exporter)
			}
			spans, err1 := newSpanExporter(t.Context())
			reader, err2 := newMetricReader(t.Context())
			logs, err3 := newLogExporter(t.Context())
			check.NoError(t, errors.Join(err1, err2, err3))
			tp := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(spans)))
			mp := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
			lp := sdklog.NewLoggerProvider(sdklog.WithProcessor(otlp.NewLogProcessor(logs)))

			emitOneOfEach(t, tp, mp, lp)
			check.NoError(t, errors.Join(tp.Shutdown(t.Context()), mp.Shutdown(t.Context()), lp.Shutdown(t.Context())))
			for _, req := range wantOneOfEach(t, collector) {
				check.Equal(t, req.Path+" has "+tc.inPath, strings.Contains(req.Path, tc.inPath), true)
			}
		})
	}
}

func TestAutoexportKeepsItsOtherExporters(t *testing.T) {
	for _, signal := range []string{"TRACES", "METRICS", "LOGS"} {
		t.Setenv("OTEL_"+signal+"_EXPORTER", "none")
	}
	spans, err1 := newSpanExporter(t.Context())
	reader, err2 := newMetricReader(t.Context())
	logs, err3 := newLogExporter(t.Context())
	check.NoError(t, errors.Join(err1, err2, err3))
	check.Equal(t, "they export nothing",
		[]bool{autoexport.IsNoneSpanExporter(spans), autoexport.IsNoneMetricReader(reader), autoexport.IsNoneLogExporter(logs)}, []bool{true, true, true})
	check.NoError(t, errors.Join(otlp.NewSpanProcessor(spans).Shutdown(t.Context()), otlp.NewLogProcessor(logs).Shutdown(t.Context())))
}

func TestOtelconfConfiguresAllButTheExporters(t *testing.T) {
	collector := startCollector(t)
	t.Setenv("OTEL_CONFIG_FILE", "testdata/otel.yaml")
	sdk, err := newSDK(t.Context())
	check.NoError(t, err)
	emitOneOfEach(t, sdk.TracerProvider(), sdk.MeterProvider(), sdk.LoggerProvider())
	check.NoError(t, sdk.Shutdown(t.Context()))
	for _, req := range wantOneOfEach(t, collector) {
		for _, rs := range req.Traces.ResourceSpans().All() {
			check.Equal(t, "the file's resource", rs.Resource().Attributes().AsRaw()["service.name"], any("shop"))
		}
	}
}
