// Command otel-setup sends one span, one metric and one log record to the
// collector that the OTEL_EXPORTER_OTLP_* variables name.
package main

import (
	"context"
	"errors"
	stdlog "log"
	"os"
	"os/signal"
	"syscall"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"

	"github.com/holdfast/holdfast"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		stdlog.Fatal(err) // only here, since it skips deferred calls
	}
}

func run(ctx context.Context, opts ...holdfast.Option) (err error) {
	tel, err := holdfast.Start(ctx, opts...)
	if err != nil {
		return err
	}
	// Shutdown needs a fresh context, since a signal may have ended ctx.
	defer func() { err = errors.Join(err, tel.Shutdown(context.Background())) }()

	ctx, span := otel.Tracer("shop").Start(ctx, "checkout")
	defer span.End()
	orders, err := otel.Meter("shop").Int64Counter("orders")
	if err != nil {
		return err
	}
	orders.Add(ctx, 1)
	var record log.Record
	record.SetBody(attribute.StringValue("order placed"))
	otel.Logger("shop").Emit(ctx, record)
	return nil
}
