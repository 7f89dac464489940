// Package config turns defaults, variables and options into an exporter's
// settings, with the official exporters' precedence. It opens nothing: package
// exporter does.
package config

import (
	"errors"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
)

// Settings is everything that an exporter is told. Options only set fields, so
// that applying them twice is harmless.
type Settings struct {
	Queue
	Problems
	Protocol Protocol
	Metrics  Metrics

	// Primary is the destination that options describe.
	Primary Destination
	// FallbackOptions holds the options of each fallback, and Fallbacks the
	// destinations that Load makes of them.
	FallbackOptions [][]Option
	Fallbacks       []*Destination

	// AllSignals says that the options serve all three signals. The signal is then
	// added to the path and to the name that they give.
	AllSignals bool
	// Spans says which of exporters' own spans are sent.
	Spans selftrace.Filter
	// Opened, if it is not nil, is given the exporter's pipeline.
	Opened func(*delivery.Pipeline)
}

// An Option sets fields of the settings.
type Option = func(*Settings)

// Metrics is what a metric exporter asks the SDK to collect. Nil is the SDK's default.
type Metrics struct {
	Temporality sdkmetric.TemporalitySelector
	Aggregation sdkmetric.AggregationSelector
}

// Load returns the settings for a signal. It warns of what it ignores, even if it
// fails.
func Load[O ~Option](signal *encode.Signal, opts []O) (s *Settings, warnings []error, err error) {
	// The defaults and the meaning of an endpoint depend on the protocol, which
	// options choose. So a first pass learns just that.
	first := apply(defaults(signal, false, false), opts)
	s = defaults(signal, first.Protocol.usesGRPC(signal), first.AllSignals)
	s.Protocol.FromEnv, s.Protocol.Automatic = first.Protocol.FromEnv, first.Protocol.Automatic

	env := environment{signal, &s.Problems}
	env.readDestination(&s.Primary)
	env.readMetrics(&s.Metrics)
	env.readLimits(&s.Queue)
	env.readStrictRetries(&s.Primary)
	apply(s, opts)
	// These variables count only where the options leave room for them.
	env.readFallback(s)
	loadFallbacks(s)
	env.readSpool(&s.Queue)

	s.Primary.complete(s.Protocol, &s.Problems)
	s.complete(&s.Primary, s.AllSignals, &s.Problems)
	if err := errors.Join(s.failures...); err != nil {
		return nil, s.newWarnings(), err
	}
	return s, s.newWarnings(), nil
}

func defaults(signal *encode.Signal, grpc, allSignals bool) *Settings {
	return &Settings{Queue: defaultQueue(signal), Primary: defaultDestination(signal, grpc, allSignals), AllSignals: allSignals}
}

func apply[O ~Option](s *Settings, opts []O) *Settings {
	for _, opt := range opts {
		opt(s)
	}
	return s
}

// Destinations returns the primary destination and then the fallbacks.
func (s *Settings) Destinations() []*Destination {
	return append([]*Destination{&s.Primary}, s.Fallbacks...)
}

// OnlyFor fails the option if it is for the other protocol. Where a variable picks
// the protocol, a program must be free to give options for both.
func (s *Settings) OnlyFor(grpc bool, option string) {
	s.Protocol.hasHTTPOption = s.Protocol.hasHTTPOption || !grpc
	mismatch := "is for HTTP, and this exporter uses gRPC"
	if grpc {
		mismatch = "is for gRPC, and this exporter uses HTTP"
	}
	switch {
	case s.Primary.GRPC == grpc:
	case s.Protocol.Automatic:
		s.Ignore(option, errors.New("it "+mismatch))
	case !s.Protocol.FromEnv:
		s.Fail(option, errors.New(mismatch))
	}
}
