package holdfast

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/otlp/worker"
	"github.com/holdfast/holdfast/internal/sampling"
	"github.com/holdfast/holdfast/transport/otlp"
)

// A provider stops its processors in turn, and skips the rest once its context has
// ended. So holdfast's come last, where they take no time from the program's, and are
// also stopped directly, so that the program's take none from them.

func (t *Telemetry) installTracers(o *options, res *resource.Resource, exp *exporters) {
	sampler := o.sampler
	if sampler == nil {
		sampler, _ = sampling.FromEnv() // cleanSDKVariables has reported any error
	}
	provider := sdktrace.NewTracerProvider(slices.Concat([]sdktrace.TracerProviderOption{
		sdktrace.WithResource(res), sdktrace.WithSampler(sampling.Recording(sampler)), sdktrace.WithSpanProcessor(t.recorder),
	}, o.tracers)...)
	if exp.consoleTraces != nil {
		provider.RegisterSpanProcessor(sdktrace.NewSimpleSpanProcessor(exp.consoleTraces))
	}
	if exp.traces != nil {
		processor := otlp.NewSpanProcessor(exp.traces)
		provider.RegisterSpanProcessor(stoppedDirectly{processor})
		provider.RegisterSpanProcessor(otlp.NewUnfinishedSpanProcessor(exp.traces))
		t.stops = append(t.stops, processor.Shutdown)
	}
	t.flushes, t.stops = append(t.flushes, provider.ForceFlush), append(t.stops, provider.Shutdown)
	otel.SetTracerProvider(provider)
}

// stoppedDirectly keeps a provider from waiting for a processor. Having waited out the
// deadline, it would skip the next one and return an error, though nothing is lost.
type stoppedDirectly struct{ sdktrace.SpanProcessor }

func (stoppedDirectly) Shutdown(context.Context) error { return nil }

func (t *Telemetry) installMeters(o *options, res *resource.Resource, exp *exporters) {
	opts := append([]sdkmetric.Option{sdkmetric.WithResource(res)}, o.meters...)
	if exp.consoleMetrics != nil {
		opts = append(opts, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exp.consoleMetrics)))
	}
	if exp.metrics != nil {
		reader := &metricReader{PeriodicReader: sdkmetric.NewPeriodicReader(exportOnly{exp.metrics}), exporter: exp.metrics}
		opts, t.stops = append(opts, sdkmetric.WithReader(reader)), append(t.stops, reader.Shutdown)
	}
	provider := sdkmetric.NewMeterProvider(opts...)
	t.flushes, t.stops = append(t.flushes, provider.ForceFlush), append(t.stops, provider.Shutdown)
	otel.SetMeterProvider(provider)
}

// exportOnly keeps the SDK's reader from flushing an exporter. It would add a deadline of
// its own, and after a callback's error skip the flush or discard the result.
type exportOnly struct{ sdkmetric.Exporter }

func (exportOnly) ForceFlush(context.Context) error { return nil }
func (exportOnly) Shutdown(context.Context) error   { return nil }

// A metricReader flushes and stops as holdfast's processors do: it can be shut down twice,
// and loses nothing in silence to a context that has ended.
type metricReader struct {
	*sdkmetric.PeriodicReader
	exporter sdkmetric.Exporter
	stopping atomic.Bool
}

func (r *metricReader) ForceFlush(ctx context.Context) error {
	return errors.Join(r.PeriodicReader.ForceFlush(ctx), r.exporter.ForceFlush(ctx))
}

func (r *metricReader) Shutdown(ctx context.Context) (err error) {
	if r.stopping.Swap(true) {
		return nil
	}
	// The SDK would skip the last collection, which the spool can still take.
	if ctx.Err() != nil {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), worker.Grace)
		defer cancel()
		var last metricdata.ResourceMetrics
		if err = r.Collect(grace, &last); err == nil {
			err = r.exporter.Export(ctx, &last)
		}
	}
	return errors.Join(err, r.PeriodicReader.Shutdown(ctx), r.exporter.Shutdown(ctx))
}

func (t *Telemetry) installLoggers(o *options, res *resource.Resource, exp *exporters) {
	opts := slices.Concat([]sdklog.LoggerProviderOption{sdklog.WithResource(res)}, generalLogLimits(), o.loggers)
	if exp.consoleLogs != nil {
		opts = append(opts, sdklog.WithProcessor(sdklog.NewSimpleProcessor(exp.consoleLogs)))
	}
	if exp.logs != nil {
		processor := otlp.NewLogProcessor(exp.logs)
		opts, t.stops = append(opts, sdklog.WithProcessor(processor)), append(t.stops, processor.Shutdown)
	}
	provider := sdklog.NewLoggerProvider(opts...)
	t.flushes, t.stops = append(t.flushes, provider.ForceFlush), append(t.stops, provider.Shutdown)
	otel.SetLoggerProvider(provider)
}
