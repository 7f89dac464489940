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

// A program warns when it is within 15 minutes of losing data.
func ExampleTraceExporter_Status() {
	exp, err := otlp.NewTraceExporter(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for range time.Tick(time.Minute) {
		if f := exp.Status().Forecast; !f.LossAt.IsZero() && time.Until(f.LossAt) < 15*time.Minute {
			log.Printf("the queue reaches its %s limit at %s", f.LossBy, f.LossAt.Format(time.TimeOnly))
		}
	}
}

// A spool of 360 MB holds half an hour of 2,000 typical spans a second.
func ExampleWithSpoolBytes() {
	ctx, dir := context.Background(), "/var/spool/shop"
	exp, err := otlp.NewTraceExporter(ctx, otlp.WithSharedSpool(dir), otlp.WithSpoolBytes(360e6))
	if err != nil {
		log.Fatal(err)
	}
	log.Print(exp.Shutdown(ctx))
}

// A short job waits up to a minute for a backend that is restarting.
func ExampleWithFlushPatience() {
	ctx := context.Background()
	exp, err := otlp.NewTraceExporter(ctx, otlp.WithFlushPatience(time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(exp)))

	// The job's work goes here.

	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	if err := provider.Shutdown(ctx); err != nil {
		log.Print(err)
	}
}

// A function flushes before it is frozen. What one invocation cannot deliver, the
// next one does.
func Example_serverless() {
	collector, err := otlptest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer collector.Stop()
	exp, err := otlp.NewTraceExporter(context.Background(), otlp.WithEndpoint(collector.URL()))
	if err != nil {
		log.Print(err)
		return
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(exp)))

	invoke := func(ctx context.Context) {
		_, span := provider.Tracer("shop").Start(ctx, "checkout")
		span.End()

		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		if err := provider.ForceFlush(ctx); err != nil {
			log.Print(err)
		}
	}

	collector.Always(otlptest.Fail(503, "busy"))
	invoke(context.Background())
	fmt.Println("queued:", exp.Stats().Queued)

	collector.Always(otlptest.Accept())
	invoke(context.Background())
	fmt.Println(provider.Shutdown(context.Background()), "delivered:", collector.Items())
	// Output:
	// queued: 1
	// <nil> delivered: 2
}

// A span that never ends is sent at Shutdown or, with a spool, after a crash.
func ExampleNewUnfinishedSpanProcessor() {
	backend, err := otlptest.Start()
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	exp, err := otlp.NewTraceExporter(ctx, otlp.WithEndpoint(backend.URL()))
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Stop()
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(exp)),
		sdktrace.WithSpanProcessor(otlp.NewUnfinishedSpanProcessor(exp)))

	provider.Tracer("shop").Start(ctx, "watch orders")
	fmt.Println(provider.Shutdown(ctx), exp.Stats().Delivered)
	// Output: <nil> 1
}
