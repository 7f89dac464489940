//go:build linux

package main

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/transport/otlp"
)

// The exporters that are compared.
const (
	official = "official"
	holdfast = "holdfast"
)

// metricInterval is the one setting that is not a default. The SDK's minute
// would miss most of the faults.
const metricInterval = time.Second

// A pipeline takes one signal from a service's providers to a backend.
type pipeline struct {
	traces  []sdktrace.TracerProviderOption
	metrics []sdkmetric.Option
	logs    []sdklog.LoggerProviderOption
	sent    tally
	// stats is nil for an official exporter, which keeps no counts.
	stats func() otlp.Stats
}

func connectTraces(ctx context.Context, exporter, url string) (*pipeline, error) {
	p := &pipeline{}
	var processor sdktrace.SpanProcessor
	if exporter == holdfast {
		exp, err := otlp.NewTraceExporter(ctx, otlp.WithEndpointURL(url))
		if err != nil {
			return nil, err
		}
		processor, p.stats = otlp.NewSpanProcessor(exp), exp.Stats
	} else {
		exp, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(url))
		if err != nil {
			return nil, err
		}
		processor = sdktrace.NewBatchSpanProcessor(exp)
	}
	p.traces = append(p.traces, sdktrace.WithSpanProcessor(spanCounter{processor, &p.sent}))
	return p, nil
}

func connectMetrics(ctx context.Context, exporter, url string) (*pipeline, error) {
	p := &pipeline{}
	var next sdkmetric.Exporter
	if exporter == holdfast {
		exp, err := otlp.NewMetricExporter(ctx, otlp.WithEndpointURL(url))
		if err != nil {
			return nil, err
		}
		next, p.stats = exp, exp.Stats
	} else {
		exp, err := otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(url))
		if err != nil {
			return nil, err
		}
		next = exp
	}
	reader := sdkmetric.NewPeriodicReader(pointCounter{next, &p.sent}, sdkmetric.WithInterval(metricInterval))
	p.metrics = append(p.metrics, sdkmetric.WithReader(reader))
	return p, nil
}

func connectLogs(ctx context.Context, exporter, url string) (*pipeline, error) {
	p := &pipeline{}
	var processor sdklog.Processor
	if exporter == holdfast {
		exp, err := otlp.NewLogExporter(ctx, otlp.WithEndpointURL(url))
		if err != nil {
			return nil, err
		}
		processor, p.stats = sdklog.NewBatchProcessor(exp), exp.Stats
	} else {
		exp, err := otlploghttp.New(ctx, otlploghttp.WithEndpointURL(url))
		if err != nil {
			return nil, err
		}
		processor = sdklog.NewBatchProcessor(exp)
	}
	p.logs = append(p.logs, sdklog.WithProcessor(recordCounter{processor, &p.sent}))
	return p, nil
}
