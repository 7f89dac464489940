package official

import (
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"

	"github.com/holdfast/holdfast/internal/otlp/traceclient"
	"github.com/holdfast/holdfast/transport/otlp"
)

// NewClient takes the place of otlptracehttp.NewClient. Its Start is
// [otlp.NewTraceExporter] with opts, and its UploadTraces and Stop are that
// exporter's ExportSpans and Shutdown. Package otlptrace still converts the spans, so
// this is no faster than the official client.
//
// The client is also a [github.com/holdfast/holdfast/telemetry.Reporter].
func NewClient(opts ...otlp.Option) otlptrace.Client { return traceclient.New(opts) }
