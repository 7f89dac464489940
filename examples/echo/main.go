// Echo is a TCP echo server built on tcp.Serve. It prints each attempt of its
// accept loop's backoff.
//
//	go run ./examples/echo -exhaust 3s            # backs off, then recovers
//	go run ./examples/echo -exhaust 1m -tries 8   # gives up
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/tcp"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:7777", "address to listen on")
	exhaustFor := flag.Duration("exhaust", 0, "use up this process's file descriptors for this long")
	tries := flag.Int("tries", 20, "failures in a row at which to give up")
	flag.Parse()
	if err := run(*addr, *exhaustFor, *tries); err != nil {
		log.Fatal(err)
	}
}

func run(addr string, exhaustFor time.Duration, tries int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	spans := &printer{onSpan: func() {}}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans))

	ln, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Println("listening on", ln.Addr())

	if exhaustFor > 0 {
		release, err := exhaust()
		if err != nil {
			return err
		}
		fmt.Println("out of descriptors for", exhaustFor)
		// Count from the first failure, so that there is always one to watch.
		spans.onSpan = sync.OnceFunc(func() {
			time.AfterFunc(exhaustFor, func() {
				fmt.Println("descriptors are back")
				release()
			})
		})
	}

	policy := resilience.Tries(tries).Base(5 * time.Millisecond).Cap(time.Second)
	return tcp.Serve(ctx, ln, func(_ context.Context, conn net.Conn) {
		_, _ = io.Copy(conn, conn) // ends when the client does
	}, tcp.WithPolicy(policy), tcp.WithGracePeriod(time.Second), tcp.WithTracerProvider(provider))
}

// printer is a span exporter that prints failed attempts and how a run ended.
type printer struct{ onSpan func() }

func (p *printer) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	p.onSpan()
	for _, span := range spans {
		attrs := attribute.NewSet(span.Attributes()...)
		get := func(key attribute.Key) string {
			value, _ := attrs.Value(key)
			return value.String()
		}
		switch {
		case attrs.HasValue(telemetry.OutcomeKey):
			fmt.Printf("%s after %s attempts\n", get(telemetry.OutcomeKey), get(telemetry.AttemptsKey))
		case attrs.HasValue(telemetry.WaitKey):
			fmt.Printf("attempt %s: %s; %s left; waiting %s ms\n",
				get(telemetry.AttemptKey), get("error.type"), get(telemetry.RemainingKey), get(telemetry.WaitKey))
		}
	}
	return nil
}

func (*printer) Shutdown(context.Context) error { return nil }
