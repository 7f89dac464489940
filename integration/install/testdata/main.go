// This is a new user's program. It runs the Go blocks of the README, and prints the
// retry page and its data.
package main

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	exp, err := otlp.NewTraceExporter(ctx) // was otlptracehttp.New(ctx)
	if err != nil {
		return err
	}
	tp := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(exp))) // was WithBatcher(exp)
	otel.SetTracerProvider(tp)
	defer tp.Shutdown(context.Background())

	mux := http.NewServeMux()
	rec := view.NewRecorder()
	tp.RegisterSpanProcessor(rec)
	rec.Watch(exp)
	mux.Handle("/debug/holdfast/", rec.Handler()) // on a private port, like pprof

	page := httptest.NewServer(mux)
	defer page.Close()

	_, span := otel.Tracer("shop").Start(ctx, "checkout")
	span.End()
	if err := tp.ForceFlush(ctx); err != nil {
		return err
	}
	for _, query := range []string{"", "?format=json"} {
		resp, err := http.Get(page.URL + "/debug/holdfast/" + query)
		if err != nil {
			return err
		}
		if _, err := io.Copy(os.Stdout, resp.Body); err != nil {
			return err
		}
	}
	return nil
}
