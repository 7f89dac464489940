//go:build linux

package main

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/benchmarks/internal/load"
)

const batchSize = 512

// encodeBatches returns some requests as the official exporter sends them.
func encodeBatches() (requests [][]byte, err error) {
	const batches = 32
	bodies := make(chan []byte, batches)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one would show as spans that never arrive
		bodies <- body
	}))
	defer server.Close()
	ctx := context.Background()
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(server.URL))
	if err != nil {
		return nil, err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter, sdktrace.WithMaxExportBatchSize(batchSize)))
	for n := range batches * batchSize {
		if emit(ctx, provider.Tracer("shop"), n); n%batchSize == batchSize-1 {
			requests = append(requests, <-bodies)
		}
	}
	return requests, provider.Shutdown(ctx)
}

// emit makes the nth span, with the SDK's random IDs. Its attributes are in random order,
// as from an SDK that keeps them in a hash table, which makes them harder to compress.
func emit(ctx context.Context, tracer trace.Tracer, n int) {
	attributes := load.Attributes(n)
	rand.Shuffle(len(attributes), func(i, j int) { attributes[i], attributes[j] = attributes[j], attributes[i] })
	_, span := tracer.Start(ctx, load.SpanName, trace.WithAttributes(attributes...), trace.WithSpanKind(trace.SpanKindServer))
	span.End()
}

// A backend counts spans by their name, which costs little.
type backend struct {
	down  atomic.Bool
	spans atomic.Int64
}

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(r.Body); err != nil || b.down.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	b.spans.Add(int64(bytes.Count(body.Bytes(), []byte(load.SpanName))))
}
