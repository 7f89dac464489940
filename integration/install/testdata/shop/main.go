// This is a new user's program. It runs the Go blocks of the README, and prints the
// retry page and its data.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/tcp"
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

	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: mux}
	go func() {
		policy := resilience.Tries(20).Base(5 * time.Millisecond).Cap(time.Second)
		err := server.Serve(tcp.NewListener(ln, tcp.WithPolicy(policy)))
		if errors.Is(err, tcp.ErrGaveUp) {
			log.Fatal(err)
		}
	}()

	_, span := otel.Tracer("shop").Start(ctx, "checkout")
	span.End()
	if err := tp.ForceFlush(ctx); err != nil {
		return err
	}
	for _, query := range []string{"", "?format=json"} {
		resp, err := http.Get("http://" + ln.Addr().String() + "/debug/holdfast/" + query)
		if err != nil {
			return err
		}
		if _, err := io.Copy(os.Stdout, resp.Body); err != nil {
			return err
		}
	}
	return nil
}
