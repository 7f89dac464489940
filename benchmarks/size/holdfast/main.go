// Command holdfast is the smallest program that exports a span over HTTP with otlp.NewTraceExporter.
// It is built for its size to be measured, and never run.
package main

import (
	"context"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/transport/otlp"
)

func main() {
	ctx := context.Background()
	exp, err := otlp.NewTraceExporter(ctx)
	if err != nil {
		log.Fatal(err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(exp)))
	_, span := provider.Tracer("size").Start(ctx, "work")
	span.End()
	log.Print(provider.Shutdown(ctx))
}
