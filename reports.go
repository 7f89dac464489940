package holdfast

import (
	"fmt"
	"log"
	"os"
	"reflect"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel"
)

// reportToStderr replaces OpenTelemetry's default error handler, but no other. The
// default writes to package log, which slog.SetDefault redirects. Behind a bridge, the
// report of an outage would then wait in a queue for that outage to end.
func reportToStderr() (restore func()) {
	before := otel.GetErrorHandler()
	if !isDefaultHandler(before) {
		return func() {}
	}
	var logger atomic.Pointer[log.Logger]
	logger.Store(log.New(os.Stderr, "", log.LstdFlags))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Load().Print(err) }))
	return func() {
		logger.Store(log.Default()) // the default forwards to its first replacement for good
		otel.SetErrorHandler(before)
	}
}

// isDefaultHandler goes by the handler's package, since its type is internal.
func isDefaultHandler(h otel.ErrorHandler) bool {
	t := reflect.TypeOf(h)
	return t != nil && t.Kind() == reflect.Pointer && strings.HasPrefix(t.Elem().PkgPath(), "go.opentelemetry.io/otel/internal/")
}

func report(err error) { otel.Handle(fmt.Errorf("holdfast: %w", err)) }

// ignore reports that a setting is not used. Like the exporters' reports, it leaves out
// the value, which may be a secret put in the wrong place.
func ignore(what string, why error) { report(fmt.Errorf("%s is ignored: %w", what, why)) }
