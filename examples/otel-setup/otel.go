package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/transport/otlp"
)

// setupOTel installs global providers for traces, metrics and logs, configured
// by the standard OTEL_* variables and opts. Call shutdown before the program
// exits; it takes at most 10 s, and reports anything that was lost.
func setupOTel(ctx context.Context, opts ...otlp.Option) (shutdown func() error, err error) {
	traces, err := otlp.NewTraceExporter(ctx, opts...)
	if err != nil {
		return nil, err
	}
	metrics, err := otlp.NewMetricExporter(ctx, opts...)
	if err != nil {
		return nil, errors.Join(err, stopAll(time.Second, traces))
	}
	logs, err := otlp.NewLogExporter(ctx, opts...)
	if err != nil {
		return nil, errors.Join(err, stopAll(time.Second, traces, metrics))
	}

	tracerProvider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(traces)))
	meterProvider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics)))
	loggerProvider := sdklog.NewLoggerProvider(sdklog.WithProcessor(otlp.NewLogProcessor(logs)))

	otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}))
	otel.SetTracerProvider(tracerProvider)
	otel.SetMeterProvider(meterProvider)
	otel.SetLoggerProvider(loggerProvider)

	return func() error {
		err := stopAll(9*time.Second, tracerProvider, meterProvider, loggerProvider)
		// A provider whose deadline passes returns without waiting for its
		// exporter, whose report of the loss could then miss the exit.
		return errors.Join(err, stopAll(time.Second, traces, metrics, logs))
	}, nil
}

type stopper interface{ Shutdown(context.Context) error }

// stopAll uses a fresh context, because the program's own has usually ended
// by now, and a provider given an ended one sends nothing. The parts stop side
// by side, so that a signal whose collector is down takes no time from the rest.
func stopAll(limit time.Duration, parts ...stopper) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	errs := make([]error, len(parts))
	var wg sync.WaitGroup
	for i, part := range parts {
		wg.Go(func() { errs[i] = part.Shutdown(ctx) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
