// Package target gives the holdfast command the backend that an exporter would
// have in the same environment.
package target

import (
	"errors"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/grpcwire"
	"github.com/holdfast/holdfast/internal/setting"
)

// Option takes the protocol from the variables. The endpoint, unless it is empty,
// is a base URL that replaces the variables' one.
func Option(endpoint string) config.Option {
	return func(s *config.Settings) {
		s.AllSignals, s.QuickFullBatches = true, false
		s.Protocol.GRPC, s.Protocol.FromEnv = grpcwire.Dialer{}, true
		s.Primary.SetEndpointURL(endpoint, &s.Problems)
	}
}

var flagNames = setting.Names{"WithEndpointURL": "--endpoint"}

// Load returns a signal's settings with Option, and says what was ignored of them.
func Load(signal *encode.Signal, endpoint string) (s *config.Settings, ignored []string, err error) {
	s, warnings, err := config.Load(signal, []config.Option{Option(endpoint)})
	for _, warning := range warnings {
		ignored = append(ignored, flagNames.Describe(warning))
	}
	if err != nil {
		return nil, ignored, errors.New(flagNames.Describe(err))
	}
	return s, ignored, nil
}
