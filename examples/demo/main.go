// Command demo sends the same spans through the official OTLP exporter and
// through holdfast's, to collectors that throttle, go down and come back. It
// prints what each collector received, and holdfast's timeline. Then it kills a
// program in the middle of a request under each, and prints what arrives of that.
//
// With -view it repeats those faults, adds accept failures, a failing dependency
// and a log exporter with a spool and a fallback, and serves the live page.
// Everything stays on loopback.
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"

	"go.opentelemetry.io/otel"
)

func main() {
	runIfChild()
	live := flag.Bool("view", false, "repeat the faults and serve the live page until interrupted")
	port := flag.Uint("port", 0, "loopback port of the live page (default: any free one)")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "demo: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*live, *port); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(live bool, port uint) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second interrupt ends the program at once
	useDefaults()
	if !live {
		if err := compare(ctx, os.Stdout, outage); err != nil {
			return err
		}
		return compareCrashes(ctx, os.Stdout)
	}
	ln, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	fmt.Printf("The live page is at http://%s/ (Ctrl-C stops it).\n", ln.Addr())
	return serveView(ctx, ln)
}

// useDefaults keeps the user's own OpenTelemetry and holdfast settings out of
// the comparison, and both exporters' complaints out of its table.
func useDefaults() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "HOLDFAST_") {
			os.Unsetenv(name)
		}
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
}
