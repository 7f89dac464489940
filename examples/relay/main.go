// Command relay is a sidecar that gives programs in any language holdfast's
// protection. It takes OTLP/HTTP, keeps it in a spool while the collector is
// away, and serves the retry page.
//
// It shows how to build one from the public API. In production, use the holdfast
// command's relay, which also has gRPC, TLS, tenants and metrics.
//
// The standard OTEL_EXPORTER_OTLP_* variables describe the collector.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
	"github.com/holdfast/holdfast/transport/tcp"
	"github.com/holdfast/holdfast/transport/web"
)

var (
	listen   = flag.String("listen", "127.0.0.1:4318", "`address` to take OTLP/HTTP on")
	page     = flag.String("page", "127.0.0.1:4319", "`address` of the retry page, which has no authentication")
	endpoint = flag.String("endpoint", "", "the collector's base `URL` (default $OTEL_EXPORTER_OTLP_ENDPOINT)")
	spool    = flag.String("spool", "relay-spool", "`directory` for data that is not delivered yet")
	spoolMiB = flag.Int64("spool-mib", 1024, "the spool's limit for each signal, in `MiB`")
	rate     = flag.Int("rate", 1000, "`requests` to take each second, and in a burst")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	if err := checkFlags(); err != nil {
		return err
	}
	recorder := view.NewRecorder(view.ForOperators(map[string]string{"WithSpoolBytes": "-spool-mib"}))
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder), sdktrace.WithSampler(sdktrace.AlwaysSample()))
	via := "1.1 relay-" + rand.Text()
	forwarder, err := otlp.NewForwarder(ctx,
		otlpgrpc.WithProtocolFromEnv(), otlp.WithEndpointURL(*endpoint),
		otlp.WithSpool(*spool), otlp.WithSpoolBytes(min(*spoolMiB, 1<<40)<<20),
		otlp.WithAnswerWait(100*time.Millisecond), // a distant collector must not slow the senders
		otlp.WithName("relay"), otlp.WithTracerProvider(provider),
		otlp.WithHeaderFunc(func(context.Context) (map[string]string, error) { return map[string]string{"Via": via}, nil }))
	if err != nil {
		return err
	}
	recorder.Watch(forwarder.Reporters()...)

	var servers []*http.Server
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		for _, server := range servers {
			if server.Shutdown(ctx) != nil {
				_ = server.Close() // clients that are cut off were promised nothing
			}
		}
		err = errors.Join(err, forwarder.Shutdown(ctx))
		log.Printf("stopped: %+v", forwarder.Stats())
	}()

	failed := make(chan error, 2)
	serve := func(name, address string, handler http.Handler) error {
		raw, err := net.Listen("tcp", strings.TrimSpace(address))
		if err != nil {
			return err
		}
		listener := tcp.NewListener(raw, tcp.WithName(name), tcp.WithTracerProvider(provider))
		recorder.Watch(listener)
		server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute}
		servers = append(servers, server)
		go func() { failed <- server.Serve(listener) }()
		log.Printf("%s on http://%s", name, listener.Addr())
		return nil
	}
	limit := web.RateLimit(resilience.NewLimiter(float64(*rate), *rate))
	if err := cmp.Or(serve("relay.otlp", *listen, limit(refuseLoop(via, forwarder.Handler()))), serve("relay.page", *page, recorder.Handler())); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

func checkFlags() error {
	named := strings.TrimSpace(*endpoint) != ""
	for _, signal := range []string{"", "TRACES_", "METRICS_", "LOGS_"} {
		named = named || strings.TrimSpace(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"ENDPOINT")) != ""
	}
	switch {
	case flag.NArg() > 0:
		return errors.New("unexpected argument " + flag.Arg(0))
	case !named:
		return errors.New("name the collector with -endpoint or OTEL_EXPORTER_OTLP_ENDPOINT")
	case *rate < 1:
		return errors.New("-rate must be at least 1")
	}
	return nil
}

// refuseLoop catches a relay that was given its clients' variables, and so
// sends to itself. The status is one that keeps the data in the spool.
func refuseLoop(via string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Via") == via {
			http.Error(w, "the relay's endpoint is its own address", http.StatusBadGateway)
			return
		}
		next.ServeHTTP(w, r)
	})
}
