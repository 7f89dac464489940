// Command official is the smallest program that exports a span over HTTP with otlptracehttp.New.
// It is built for its size to be measured, and never run.
package main

import (
	"context"
	"log"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

func main() {
	ctx := context.Background()
	exp, err := otlptracehttp.New(ctx)
	if err != nil {
		log.Fatal(err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exp))
	_, span := provider.Tracer("size").Start(ctx, "work")
	span.End()
	log.Print(provider.Shutdown(ctx))
}
