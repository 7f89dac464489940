package otlp

import (
	"context"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/decode"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/telemetry"
)

// flightBytes bounds a signal's requests in flight, whose sizes other programs choose.
const flightBytes = 32 << 20

// Forwarder exports the Collector's pdata under the same contract as the
// exporters. Each signal has its own queue and limits. It is safe for
// concurrent use, and neither keeps nor changes the data it is given.
type Forwarder struct {
	pipelines exporter.Set
}

// ForwarderStats are a forwarder's counts, one set for each signal.
type ForwarderStats struct {
	Traces, Metrics, Logs Stats
}

// NewForwarder is [NewTraceExporter] for pdata of all three signals. A path
// given in an option is a prefix, to which /v1/traces and the like are added.
// The signal is likewise added to the name given with [WithName].
func NewForwarder(_ context.Context, opts ...Option) (*Forwarder, error) {
	inFlight := delivery.NewFlightLimit(flightBytes)
	opts = append([]Option{func(s *config.Settings) {
		s.AllSignals, s.QuickFullBatches, s.FlightLimit = true, false, inFlight
	}}, opts...)
	pipelines, err := exporter.OpenSet(func(signal *encode.Signal) (*config.Settings, error) { return exporter.Load(signal, opts) })
	if err != nil {
		return nil, err
	}
	return &Forwarder{pipelines}, nil
}

// ExportTraces sends data, or queues it. Nil means that it is delivered or
// queued.
func (f *Forwarder) ExportTraces(ctx context.Context, data ptrace.Traces) error {
	return forward(ctx, f.pipelines.Of(encode.Traces), data, data.SpanCount(), new(ptrace.ProtoMarshaler).MarshalTraces)
}

// ExportMetrics is [Forwarder.ExportTraces] for metrics.
func (f *Forwarder) ExportMetrics(ctx context.Context, data pmetric.Metrics) error {
	return forward(ctx, f.pipelines.Of(encode.Metrics), data, data.DataPointCount(), new(pmetric.ProtoMarshaler).MarshalMetrics)
}

// ExportLogs is [Forwarder.ExportTraces] for logs.
func (f *Forwarder) ExportLogs(ctx context.Context, data plog.Logs) error {
	return forward(ctx, f.pipelines.Of(encode.Logs), data, data.LogRecordCount(), new(plog.ProtoMarshaler).MarshalLogs)
}

func forward[T any](ctx context.Context, p *delivery.Pipeline, data T, items int, marshal func(T) ([]byte, error)) error {
	request, err := marshal(data)
	if err != nil {
		return p.Export(ctx, encode.Payload{Skipped: items, WhySkipped: err})
	}
	return p.Export(ctx, encode.Payload{Data: decode.RepairUTF8(p.Signal(), request), Items: items})
}

// ForceFlush is the exporters' ForceFlush, for all signals at once.
func (f *Forwarder) ForceFlush(ctx context.Context) error { return f.pipelines.Flush(ctx) }

// Shutdown is the exporters' Shutdown, for all signals at once.
func (f *Forwarder) Shutdown(ctx context.Context) error { return f.pipelines.Shutdown(ctx) }

// Stats returns the forwarder's counts.
func (f *Forwarder) Stats() ForwarderStats {
	return ForwarderStats{f.pipelines.Of(encode.Traces).Stats(), f.pipelines.Of(encode.Metrics).Stats(), f.pipelines.Of(encode.Logs).Stats()}
}

// Reporters returns a reporter of each signal's status.
func (f *Forwarder) Reporters() []telemetry.Reporter {
	return []telemetry.Reporter{baseExporter{f.pipelines[0]}, baseExporter{f.pipelines[1]}, baseExporter{f.pipelines[2]}}
}
