package otlp

import (
	"context"

	sdklog "go.opentelemetry.io/otel/sdk/log"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/internal/record"
)

// LogExporter is a [sdklog.Exporter]. It is safe for concurrent use. Give it to
// [NewLogProcessor].
type LogExporter struct {
	baseExporter
	source *record.Source
}

var _ sdklog.Exporter = (*LogExporter)(nil)

// NewLogExporter is [NewTraceExporter] for logs.
func NewLogExporter(_ context.Context, opts ...Option) (*LogExporter, error) {
	p, s, err := exporter.New(encode.Logs, opts)
	if err != nil {
		return nil, err
	}
	return &LogExporter{baseExporter{p}, &s.Source}, nil
}

// Export sends records, or queues them. Nil means that they are delivered or
// queued.
func (e *LogExporter) Export(ctx context.Context, records []sdklog.Record) error {
	return alsoShutdown(e.pipeline.Export(ctx, encode.LogRecords(records)), sdklog.ErrExporterShutdown)
}

// ForceFlush is that of the other exporters, but leaves the last tenth of the time of ctx
// as Shutdown does, because the SDK's batch processor calls it when it shuts down.
func (e *LogExporter) ForceFlush(ctx context.Context) error {
	ctx, cancel := e.pipeline.Reserve.Limit(ctx)
	defer cancel()
	return e.baseExporter.ForceFlush(ctx)
}
