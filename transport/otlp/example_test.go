package otlp_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/official"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// A span outlasts throttling, an error and a broken connection.
func Example() {
	collector, err := otlptest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer collector.Stop()
	collector.Script(otlptest.Throttle(time.Second), otlptest.Fail(503, "busy"), otlptest.Reset())

	ctx := context.Background()
	exp, err := otlp.NewTraceExporter(ctx, otlp.WithEndpoint(collector.URL()), otlp.WithFlushPatience(time.Minute))
	if err != nil {
		log.Print(err)
		return
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(exp)))
	_, span := provider.Tracer("shop").Start(ctx, "checkout")
	span.End()

	fmt.Println(provider.Shutdown(ctx))
	fmt.Printf("%+v after %d requests\n", exp.Stats(), len(collector.Requests()))
	// Output:
	// <nil>
	// {Delivered:1 Rejected:0 Dropped:0 Queued:0 Resent:1} after 4 requests
}

func ExampleForwarder_Handler() {
	mount := func(ctx context.Context, mux *http.ServeMux, dir string) error {
		forwarder, err := otlp.NewForwarder(ctx, otlp.WithEndpointURL("https://collector:4318"), otlp.WithSpool(dir))
		if err != nil {
			return err
		}
		mux.Handle("/v1/", forwarder.Handler())
		return nil
	}
	if err := mount(context.Background(), http.DefaultServeMux, "/var/lib/shop/spool"); err != nil {
		log.Fatal(err)
	}
}

func Example_keepingTheOfficialExporter() {
	ctx := context.Background()
	exp, err := official.NewTraceExporter(ctx,
		[]otlptracehttp.Option{otlptracehttp.WithEndpoint("collector:4318")},
		otlp.WithQueueBytes(64<<20))
	if err != nil {
		log.Fatal(err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(exp)))
	log.Print(provider.Shutdown(ctx))
}

func ExampleWithFallback() {
	ctx, standbyToken := context.Background(), os.Getenv("STANDBY_TOKEN")
	exp, err := otlp.NewTraceExporter(ctx,
		otlp.WithEndpoint("https://collector:4318"),
		otlp.WithFallback(
			otlp.WithEndpoint("https://standby:4318"),
			otlp.WithHeaders(map[string]string{"Authorization": standbyToken})))
	if err != nil {
		log.Fatal(err)
	}
	log.Print(exp.Shutdown(ctx))
}

func ExampleLossError() {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		if loss, ok := errors.AsType[*otlp.LossError](err); ok {
			log.Printf("lost %d items: %s", loss.Items, loss.Reason)
		}
	}))
}
