// Package target gives the holdfast command the backend that an exporter would
// have in the same environment.
package target

import (
	"errors"
	"strings"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
)

// Load returns a signal's settings, and says what was ignored of them. The
// endpoint, unless it is empty, is a base URL that replaces the variables' one.
// Load replaces OpenTelemetry's error handler while it runs.
func Load(signal *encode.Signal, endpoint string, more ...otlp.Option) (s *config.Settings, ignored []string, err error) {
	named := strings.NewReplacer("holdfast: ", "", "WithEndpointURL", "--endpoint")
	defer otel.SetErrorHandler(otel.GetErrorHandler())
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { ignored = append(ignored, named.Replace(err.Error())) }))

	allSignals := func(s *config.Settings) { s.Forwarding = true }
	s, err = config.Load(signal, append([]otlp.Option{allSignals, otlpgrpc.WithProtocolFromEnv(), otlp.WithEndpointURL(endpoint)}, more...))
	if err != nil {
		return nil, ignored, errors.New(named.Replace(err.Error()))
	}
	return s, ignored, nil
}

// UsesTLS reports whether the destination is reached over TLS.
func UsesTLS(s *config.Settings) bool { return !s.Insecure || s.TLS != nil }
