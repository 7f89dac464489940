package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"
)

// fallbackJitter bounds the jitter on a hint where there are fallbacks, so that
// traffic returns soon after a long one ends.
const fallbackJitter = 5 * time.Second

// loadFallbacks turns FallbackOptions into Fallbacks. It runs before complete, so
// that a fallback inherits only what the user has set.
func (s *Settings) loadFallbacks() {
	for i, opts := range s.FallbackOptions {
		s.Destination.HintJitterCeiling = fallbackJitter
		f := s.loadFallback(opts)
		f.Name = cmp.Or(f.Source.Name, "fallback")
		if f.Source.Name == "" && i > 0 {
			f.Name = fmt.Sprint("fallback-", i+1)
		}
		f.completeDestination()
		if err := errors.Join(f.problems...); err != nil {
			s.Fail("WithFallback", err)
		}
		s.warnings, s.Fallbacks = append(s.warnings, f.warnings...), append(s.Fallbacks, f)
	}
}

func (s *Settings) loadFallback(opts []func(*Settings)) *Settings {
	fresh := func(grpc bool) *Settings {
		f := defaults(s.Signal, grpc)
		f.IsFallback, f.Forwarding, f.Destination, f.Host = true, s.Forwarding, s.Destination, ""
		if s.FallbacksShareHeaderFunc {
			f.HeaderFunc = s.HeaderFunc
		}
		f.HasTenant = s.HasTenant
		return f
	}
	// As in Load, a first pass learns the wire.
	first := apply(fresh(false), opts)
	f := fresh(first.fallbackUsesGRPC(s.GRPC))
	f.ProtocolFromEnv = first.ProtocolFromEnv
	if f.ProtocolFromEnv {
		f.JSON = first.protocolFromEnv() == "http/json"
	}
	apply(f, opts)
	if f.DialGRPC == nil {
		f.DialGRPC = s.DialGRPC
	}

	plain := defaults(s.Signal, f.GRPC)
	switch {
	case len(f.FallbackOptions) > 0:
		f.Fail("WithFallback", errors.New("give each fallback to the exporter, not to another fallback"))
	case f.Store != plain.Store || f.NoQueue || f.NoGaps || f.Limiter != nil || f.Schedule != plain.Schedule:
		f.Fail("an option for the queue", errors.New("all destinations share one queue; give it to the exporter"))
	case f.Host == "" && f.HTTPClient == nil && f.GRPCConnTarget == "":
		f.Fail("WithEndpoint or WithEndpointURL", errors.New("a fallback needs an endpoint"))
	}
	f.Host = cmp.Or(f.Host, plain.Host)
	return f
}

// fallbackUsesGRPC returns the wire that a fallback's options imply, or else the
// exporter's. They have been applied as for HTTP.
func (s *Settings) fallbackUsesGRPC(exporterDoes bool) bool {
	_, port, _ := net.SplitHostPort(s.Host)
	switch {
	case s.ProtocolFromEnv:
		return s.protocolFromEnv() == "grpc"
	case s.DialGRPC != nil:
		return true
	case s.hasHTTPOption, port == "4318", s.hasPath && !strings.HasPrefix(s.Host, "unix"):
		return false
	}
	return exporterDoes
}
