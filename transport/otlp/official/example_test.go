package official_test

import (
	"context"
	"log"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/official"
)

func ExampleNewClient() {
	ctx, dir := context.Background(), "/var/lib/shop/spool"
	exp, err := otlptrace.New(ctx, official.NewClient(otlp.WithEndpoint("collector:4318"), otlp.WithSpool(dir)))
	if err != nil {
		log.Fatal(err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exp))
	log.Print(provider.Shutdown(ctx))
}
