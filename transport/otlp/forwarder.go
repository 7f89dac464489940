package otlp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/telemetry"
)

// flightBytes bounds a signal's requests in flight, whose sizes other programs choose.
const flightBytes = 32 << 20

// Forwarder exports the Collector's pdata under the same contract as the
// exporters. Each signal has its own queue and limits. It is safe for
// concurrent use, and neither keeps nor changes the data it is given.
type Forwarder struct {
	signals []exporter // traces, metrics, logs
}

// ForwarderStats are a forwarder's counts, one set for each signal.
type ForwarderStats struct {
	Traces, Metrics, Logs Stats
}

// NewForwarder is [NewTraceExporter] for pdata of all three signals. A path
// given in an option is a prefix, to which /v1/traces and the like are added.
// The signal is likewise added to the name given with [WithName].
func NewForwarder(_ context.Context, opts ...Option) (*Forwarder, error) {
	opts = append(slices.Clip(opts), func(s *config.Settings) {
		s.Forwarding, s.FlightLimit = true, cmp.Or(s.FlightLimit, delivery.NewFlightLimit(flightBytes))
	})
	f := new(Forwarder)
	for _, signal := range []*encode.Signal{encode.Traces, encode.Metrics, encode.Logs} {
		e, s, err := newExporter(signal, opts)
		if err != nil {
			now, cancel := context.WithCancel(context.Background())
			cancel()
			return nil, errors.Join(err, f.Shutdown(now))
		}
		f.signals = append(f.signals, e)
		if s.Opened != nil {
			s.Opened(e.pipeline)
		}
	}
	return f, nil
}

// ExportTraces sends data, or queues it. Nil means that it is delivered or
// queued.
func (f *Forwarder) ExportTraces(ctx context.Context, data ptrace.Traces) error {
	return forward(ctx, f.signals[0], data, data.SpanCount(), new(ptrace.ProtoMarshaler).MarshalTraces)
}

// ExportMetrics is [Forwarder.ExportTraces] for metrics.
func (f *Forwarder) ExportMetrics(ctx context.Context, data pmetric.Metrics) error {
	return forward(ctx, f.signals[1], data, data.DataPointCount(), new(pmetric.ProtoMarshaler).MarshalMetrics)
}

// ExportLogs is [Forwarder.ExportTraces] for logs.
func (f *Forwarder) ExportLogs(ctx context.Context, data plog.Logs) error {
	return forward(ctx, f.signals[2], data, data.LogRecordCount(), new(plog.ProtoMarshaler).MarshalLogs)
}

func forward[T any](ctx context.Context, e exporter, data T, items int, marshal func(T) ([]byte, error)) error {
	request, err := marshal(data)
	if err != nil {
		return e.pipeline.Export(ctx, encode.Payload{Skipped: items, WhySkipped: err})
	}
	return e.pipeline.Export(ctx, encode.Payload{Data: e.pipeline.Signal().RepairUTF8(request), Items: items})
}

// ForceFlush is the exporters' ForceFlush, for all signals at once.
func (f *Forwarder) ForceFlush(ctx context.Context) error { return f.each(ctx, exporter.ForceFlush) }

// Shutdown is the exporters' Shutdown, for all signals at once.
func (f *Forwarder) Shutdown(ctx context.Context) error { return f.each(ctx, exporter.Shutdown) }

func (f *Forwarder) each(ctx context.Context, call func(exporter, context.Context) error) error {
	errs := make([]error, len(f.signals))
	var wg sync.WaitGroup
	for i, e := range f.signals {
		wg.Go(func() { errs[i] = call(e, ctx) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Stats returns the forwarder's counts.
func (f *Forwarder) Stats() ForwarderStats {
	return ForwarderStats{f.signals[0].Stats(), f.signals[1].Stats(), f.signals[2].Stats()}
}

// Reporters returns a reporter of each signal's status.
func (f *Forwarder) Reporters() []telemetry.Reporter {
	return []telemetry.Reporter{f.signals[0], f.signals[1], f.signals[2]}
}
