//go:build unix

package relay_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// Every client sends that many spans and log records, and one point.
const items = 300

// throughAnOutage has send export while the backend is down, stops the relay, and
// checks that the next one delivers everything with its tenant.
func throughAnOutage(t *testing.T, protocol, compression string, send func(*testing.T)) {
	backend, spool := startBackend(t), t.TempDir()
	backend.Always(otlptest.Fail(http.StatusServiceUnavailable, "upgrading"))
	r := startRelay(t, backend.URL(), spool, "--pass-header", "X-Scope-OrgID")
	if t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", r.http); protocol == "grpc" {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", r.grpc)
	}
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
	t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Scope-OrgID=acme")
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "60000")
	send(t)
	if text := r.stop(t); !strings.Contains(text, "refused=0") {
		t.Errorf("the relay refused something:\n%s", text)
	}

	backend.Always(otlptest.Accept())
	r = startRelay(t, backend.URL(), spool)
	check.Eventually(t, "the data", func() bool { return backend.Items() >= 2*items+1 })
	r.stop(t)
	backend.Stop()
	var spans, points, records int
	for _, req := range backend.Requests() {
		if check.Equal(t, "tenant", req.Header.Get("X-Scope-OrgID"), "acme"); req.Accepted {
			spans, points, records = spans+req.Traces.SpanCount(), points+req.Metrics.DataPointCount(), records+req.Logs.LogRecordCount()
		}
		if req.Accepted && req.Traces.SpanCount() > 0 {
			span := req.Traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0)
			check.Equal(t, "the first span", []any{span.Name(), span.TraceID().IsEmpty(), span.Attributes().AsRaw()["city"]}, []any{"order", false, "Zürich"})
		}
	}
	check.Equal(t, "spans, points and records", []int{spans, points, records}, []int{items, 1, items})
}

func TestTheOfficialGoExporters(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		for _, compression := range []string{"none", "gzip"} {
			t.Run(protocol+" "+compression, func(t *testing.T) { throughAnOutage(t, protocol, compression, sendFromGo) })
		}
	}
}

func sendFromGo(t *testing.T) {
	ctx := context.Background()
	spans, spansErr := autoexport.NewSpanExporter(ctx)
	reader, readerErr := autoexport.NewMetricReader(ctx)
	records, recordsErr := autoexport.NewLogExporter(ctx)
	check.NoError(t, errors.Join(spansErr, readerErr, recordsErr))
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	loggers := sdklog.NewLoggerProvider(sdklog.WithProcessor(sdklog.NewBatchProcessor(records)))

	sizes, err := meters.Meter("shop").Float64Histogram("size")
	check.NoError(t, err)
	for i := range items {
		ctx, span := tracers.Tracer("shop").Start(ctx, "order")
		span.SetAttributes(attribute.String("city", "Zürich"))
		sizes.Record(ctx, float64(i))
		loggers.Logger("shop").Emit(ctx, log.Record{})
		span.End()
	}
	check.NoError(t, errors.Join(tracers.Shutdown(ctx), meters.Shutdown(ctx), loggers.Shutdown(ctx)))
}

func TestTheNodeSDK(t *testing.T) {
	_, noNode := exec.LookPath("node")
	_, noPackages := os.Stat("testdata/node/node_modules")
	if err := errors.Join(noNode, noPackages); err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("this needs Node.js, and `make node-sdk`: %v", err)
	}
	for _, tc := range [][2]string{{"http/json", "none"}, {"http/json", "gzip"}, {"http/protobuf", "none"}, {"grpc", "none"}, {"grpc", "gzip"}} {
		t.Run(tc[0]+" "+tc[1], func(t *testing.T) {
			throughAnOutage(t, tc[0], tc[1], func(t *testing.T) {
				if out, err := exec.CommandContext(t.Context(), "node", "--no-warnings", "testdata/node/send.js").CombinedOutput(); err != nil || len(out) > 0 {
					t.Errorf("node: %v\n%s", err, out)
				}
			})
		})
	}
}
