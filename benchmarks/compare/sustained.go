package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/benchmarks/internal/load"
)

// compareSustained finds the rate that each exporter keeps up without loss, by
// keeping its queue nearly full and counting what arrives.
func compareSustained(out io.Writer, d time.Duration) error {
	table := newTable(out, "sustained spans/s without loss, collector 200 ms away")
	var first float64
	for i, c := range []struct {
		name  string
		open  func(string) (sdktrace.SpanExporter, error)
		holds int64 // spans that it can have under way
		opts  []sdktrace.BatchSpanProcessorOption
	}{
		{"otlptracehttp", officialTraces(), sdktrace.DefaultMaxQueueSize, nil},
		{"holdfast", holdfastTraces(), 49152, nil},
		{"otlptracehttp, batches of 8192", officialTraces(), 32768, []sdktrace.BatchSpanProcessorOption{
			sdktrace.WithMaxExportBatchSize(8192), sdktrace.WithMaxQueueSize(32768),
		}},
	} {
		perSecond, err := sustain(c.open, c.opts, c.holds, d)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		if i == 0 {
			first = perSecond
		}
		fmt.Fprintf(table, "  %s\t%.0f spans/s\t%.1f×\n", c.name, perSecond, perSecond/first)
	}
	return table.Flush()
}

func sustain(open func(string) (sdktrace.SpanExporter, error), opts []sdktrace.BatchSpanProcessorOption, holds int64, d time.Duration) (float64, error) {
	var arrived atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		time.Sleep(200 * time.Millisecond)
		arrived.Add(int64(bytes.Count(body, []byte(load.SpanName))))
	}))
	defer server.Close()
	exp, err := open(server.Listener.Addr().String())
	if err != nil {
		return 0, err
	}
	provider := sdktrace.NewTracerProvider(processorFor(exp, opts...))
	tracer, sent := provider.Tracer("shop"), int64(0)
	offer := func(d time.Duration) {
		for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Millisecond) {
			for limit := min(sent+1024, arrived.Load()+holds); sent < limit; sent++ {
				load.Emit(tracer, int(sent))
			}
		}
	}
	offer(d / 5) // until the queue is full
	began, before := time.Now(), arrived.Load()
	offer(d)
	perSecond := float64(arrived.Load()-before) / time.Since(began).Seconds()
	if err := provider.Shutdown(ctx); err != nil {
		return 0, err
	}
	if arrived.Load() != sent {
		return 0, fmt.Errorf("%d of %d spans arrived", arrived.Load(), sent)
	}
	return perSecond, nil
}
