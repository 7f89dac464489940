package view_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry/view"
)

func Example() {
	breaker := resilience.NewBreaker(5, 10*time.Second, resilience.WithName("payments"))

	rec := view.NewRecorder()
	tp := sdktrace.NewTracerProvider(
		sdktrace.WithSpanProcessor(rec),
		sdktrace.WithSampler(view.Sampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0.01)))),
	)
	otel.SetTracerProvider(tp)

	stop := rec.Watch(breaker) // exporters and listeners too
	defer stop()

	private := http.NewServeMux()
	private.Handle("/debug/holdfast/", rec.Handler())

	ln, err := net.Listen("tcp", "127.0.0.1:6060")
	if err != nil {
		log.Print(err)
		return
	}
	log.Print(http.Serve(ln, private))
}

func ExampleRecorder_WriteTimeline() {
	rec := view.NewRecorder()
	tp := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(rec))

	_, _ = resilience.Attempt(context.Background(), resilience.Tries(3), func(context.Context) (int, error) {
		return 0, errors.New("busy")
	}, resilience.WithName("db"), resilience.WithTracerProvider(tp))

	if err := rec.WriteTimeline(os.Stdout); err != nil {
		fmt.Println(err)
	}
}

func ExampleRecorder_WriteTimeline_failingTest() {
	var t *testing.T // the test's own

	rec := view.NewRecorder()
	t.Cleanup(func() {
		if t.Failed() {
			_ = rec.WriteTimeline(t.Output())
		}
	})
}
