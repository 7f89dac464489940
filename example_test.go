package holdfast_test

import (
	"context"
	"log"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/transport/otlp"
)

//nolint:errcheck // Shutdown also reports any loss
func ExampleStart() {
	ctx, mux := context.Background(), http.NewServeMux()
	tel, err := holdfast.Start(ctx,
		holdfast.WithResource(resource.NewSchemaless(attribute.String("service.name", "shop"))),
		holdfast.WithExporterOptions(otlp.WithSharedSpool("/var/lib/shop/spool")))
	if err != nil {
		log.Fatal(err)
	}
	defer tel.Shutdown(context.Background())
	mux.Handle("/debug/holdfast/", tel.Handler()) // on a private port, like pprof
}

func ExampleTelemetry_Shutdown() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	tel, err := holdfast.Start(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	<-ctx.Done()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	if err := tel.Shutdown(ctx); err != nil {
		log.Print(err)
	}
}
