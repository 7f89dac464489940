package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"runtime/metrics"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/benchmarks/internal/load"
	"github.com/holdfast/holdfast/transport/otlp"
)

var (
	as       = flag.String("as", "", "be the child process for this `setup`")
	to       = flag.String("to", "", "the child's collector")
	rate     = flag.Int("rate", 0, "the child's spans a second")
	duration = flag.Duration("for", 0, "how long the child sends")
)

type setup struct {
	name string
	open func(ctx context.Context, addr string) (sdktrace.SpanProcessor, error)
}

var setups = []setup{
	{"official", func(ctx context.Context, addr string) (sdktrace.SpanProcessor, error) {
		exp, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpoint(addr), otlptracehttp.WithInsecure())
		return sdktrace.NewBatchSpanProcessor(exp), err
	}},
	// Its own client's timeout bounds one attempt, where WithTimeout would bound all.
	{"official, tuned", func(ctx context.Context, addr string) (sdktrace.SpanProcessor, error) {
		exp, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpoint(addr), otlptracehttp.WithInsecure(),
			otlptracehttp.WithHTTPClient(&http.Client{Timeout: 10 * time.Second}),
			otlptracehttp.WithRetry(otlptracehttp.RetryConfig{Enabled: true, InitialInterval: 100 * time.Millisecond, MaxInterval: 5 * time.Second, MaxElapsedTime: time.Hour}))
		return sdktrace.NewBatchSpanProcessor(exp,
			sdktrace.WithMaxQueueSize(100_000), sdktrace.WithMaxExportBatchSize(4096), sdktrace.WithExportTimeout(time.Hour)), err
	}},
	{"holdfast", func(ctx context.Context, addr string) (sdktrace.SpanProcessor, error) {
		exp, err := otlp.NewTraceExporter(ctx, otlp.WithEndpoint(addr), otlp.WithInsecure())
		if err != nil {
			return nil, err
		}
		return otlp.NewSpanProcessor(exp), nil
	}},
	{"holdfast, WithBatcher", func(ctx context.Context, addr string) (sdktrace.SpanProcessor, error) {
		exp, err := otlp.NewTraceExporter(ctx, otlp.WithEndpoint(addr), otlp.WithInsecure())
		return sdktrace.NewBatchSpanProcessor(exp), err
	}},
}

// sendLoad prints the spans that it sent, and the most memory that the Go
// runtime held from the system meanwhile.
func sendLoad(out io.Writer) error {
	i := slices.IndexFunc(setups, func(s setup) bool { return s.name == *as })
	if i < 0 || *to == "" {
		return fmt.Errorf("no setup named %q, or no collector", *as)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {})) // the collector does the counting
	processor, err := setups[i].open(context.Background(), *to)
	if err != nil {
		return err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(processor))
	otel.SetTracerProvider(provider)

	var peak uint64
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	sample := func() {
		metrics.Read(memory)
		peak = max(peak, memory[0].Value.Uint64()-memory[1].Value.Uint64())
	}
	tracer, began, sent := provider.Tracer("shop"), time.Now(), 0
	for elapsed := time.Duration(0); elapsed < *duration; time.Sleep(5 * time.Millisecond) {
		elapsed = min(time.Since(began), *duration)
		for ; sent < int(elapsed.Seconds()*float64(*rate)); sent++ {
			load.Emit(tracer, sent)
		}
		sample()
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	_ = provider.Shutdown(ctx) // likewise
	sample()
	_, err = fmt.Fprintln(out, sent, peak)
	return err
}
