// Command official is the least program that exports a span over HTTP with otlptracehttp.New.
// It is built to be weighed, and never run.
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
