package otlpgrpc

import (
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"

	"github.com/holdfast/holdfast/internal/otlp/traceclient"
)

// NewClient takes the place of otlptracegrpc.NewClient. Its Start is
// [NewTraceExporter] with opts, and its UploadTraces and Stop are that
// exporter's ExportSpans and Shutdown.
//
// The client is also a [github.com/holdfast/holdfast/telemetry.Reporter].
func NewClient(opts ...Option) otlptrace.Client { return traceclient.New(overGRPC(opts)) }
