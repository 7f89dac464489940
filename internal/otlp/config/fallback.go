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

// loadFallbacks turns FallbackOptions into Fallbacks. It runs before the primary
// destination is complete, so that a fallback inherits only what the user has set.
func loadFallbacks(s *Settings) {
	for i, opts := range s.FallbackOptions {
		s.Primary.Backend.HintJitterCeiling = fallbackJitter
		f := loadFallback(s, opts)
		d := &f.Primary
		d.Name = cmp.Or(f.Source.Name, "fallback")
		if f.Source.Name == "" && i > 0 {
			d.Name = fmt.Sprint("fallback-", i+1)
		}
		d.complete(f.Protocol, &f.Problems)
		for _, err := range f.failures {
			s.Fail("WithFallback", err)
		}
		s.warnings, s.Fallbacks = append(s.warnings, f.warnings...), append(s.Fallbacks, d)
	}
}

// loadFallback applies a fallback's options to settings of its own, whose primary
// destination is then the fallback.
func loadFallback(s *Settings, opts []Option) *Settings {
	inherited := func(grpc bool) *Settings {
		f := defaults(s.Signal, grpc, s.AllSignals)
		f.Primary.IsFallback, f.Primary.Backend, f.Primary.Host = true, s.Primary.Backend, ""
		return f
	}
	// As in Load, a first pass learns the protocol.
	first := apply(inherited(false), opts)
	f := inherited(fallbackUsesGRPC(first, s.Primary.GRPC))
	d := &f.Primary
	f.Protocol = Protocol{GRPC: s.Protocol.GRPC, FromEnv: first.Protocol.FromEnv}
	d.JSON = f.Protocol.FromEnv && protocolVariable(s.Signal) == "http/json"
	apply(f, opts)

	switch {
	case len(f.FallbackOptions) > 0:
		f.Fail("WithFallback", errors.New("give each fallback to the exporter, not to another fallback"))
	case !f.isDefault():
		f.Fail("an option for the queue", errors.New("all destinations share one queue; give it to the exporter"))
	case d.Host == "" && d.HTTPClient == nil && d.connTarget() == "":
		f.Fail("WithEndpoint or WithEndpointURL", errors.New("a fallback needs an endpoint"))
	}
	d.Host = cmp.Or(d.Host, defaultEndpoint(s.Signal, d.GRPC, false).Host)
	return f
}

// fallbackUsesGRPC returns the protocol that a fallback's options imply, or else the
// exporter's. They have been applied to f as for HTTP.
func fallbackUsesGRPC(f *Settings, exporterDoes bool) bool {
	_, port, _ := net.SplitHostPort(f.Primary.Host)
	switch {
	case f.Protocol.GRPC != nil:
		return f.Protocol.usesGRPC(f.Signal)
	case f.Protocol.hasHTTPOption, port == "4318", f.Primary.hasPath && !strings.HasPrefix(f.Primary.Host, "unix"):
		return false
	}
	return exporterDoes
}
