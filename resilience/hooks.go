package resilience

import (
	"github.com/holdfast/holdfast/internal/hook"
	"github.com/holdfast/holdfast/internal/record"
)

// hooks are the settings that only holdfast's transports can reach. Package hook
// describes them.
type hooks struct {
	protocol        hook.Protocol
	earlierFailures int
	jitter          bool
	noStateGauge    bool
}

// permitKeeper is a hook.Protocol whose answers go on arriving after the attempt.
type permitKeeper interface{ KeepPermit(Permit) }

func init() {
	hook.WithProtocol = func(p hook.Protocol) any { return Option(func(s *settings) { s.protocol = p }) }
	hook.WithProviders = func(source *record.Source) any {
		return Option(func(s *settings) { s.source.Tracer, s.source.Meter = source.Tracer, source.Meter })
	}
	hook.WithJitter = func() any { return Option(func(s *settings) { s.jitter = true }) }
	hook.WithEarlierFailures = func(n int) any { return Option(func(s *settings) { s.earlierFailures = n }) }
	hook.WithoutStateGauge = func() any { return Option(func(s *settings) { s.noStateGauge = true }) }
}
