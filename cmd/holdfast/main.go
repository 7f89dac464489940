// Command holdfast relays OTLP through a backend's outages, inspects and sends
// what is in a spool, and checks an exporter's settings. Run "holdfast help" for
// its usage.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/command"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(command.Main(ctx, os.Args[1:], os.Stdout, os.Stderr))
}
