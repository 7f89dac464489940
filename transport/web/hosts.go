package web

import (
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
)

const (
	maxHosts = 4 << 10
	// maxHostBytes is the longest name in DNS, with a port. It bounds what a
	// breaker keeps for its spans.
	maxHostBytes = 253 + len(":65535")

	// A full table may forget a breaker that has been unused for this long: the
	// first if it is closed, and the second if it is waiting for a probe.
	forgetClosedAfter   = time.Minute
	forgetHalfOpenAfter = 10 * time.Minute
)

// hostPolicy holds the arguments with which each host's breaker is made.
type hostPolicy struct {
	failures int
	openFor  time.Duration
	opts     []resilience.Option
}

// hostBreakers holds the breakers of one Transport.
type hostBreakers struct {
	hostPolicy
	table *keyed.Table[hostBreaker]
}

type hostBreaker struct {
	*resilience.Breaker
	guard resilience.Option // made once, to save each request an allocation
}

// newHostBreakers takes the breakers' name and providers from inherited, unless
// the policy has its own.
func newHostBreakers(policy hostPolicy, inherited []resilience.Option) *hostBreakers {
	policy.opts = slices.Concat(inherited, policy.opts, []resilience.Option{option.WithoutStateGauge})
	return &hostBreakers{policy, keyed.New(maxHosts, hostBreaker.worth)}
}

// guard returns the option that guards a call with the breaker of host.
func (h *hostBreakers) guard(host string) resilience.Option {
	host = strings.ToLower(host)
	return h.table.Get(host, func() hostBreaker {
		server := record.Server(strings.Clone(host[:min(len(host), maxHostBytes)]))
		b := resilience.NewBreaker(h.failures, h.openFor, append(slices.Clip(h.opts), resilience.WithAttributes(server...))...)
		return hostBreaker{b, resilience.WithBreaker(b)}
	}).guard
}

func (b hostBreaker) worth(unused time.Duration) keyed.Worth {
	switch state := b.State(); {
	case state == resilience.Closed && unused >= forgetClosedAfter, state == resilience.HalfOpen && unused >= forgetHalfOpenAfter:
		return keyed.Idle
	case state == resilience.Closed:
		return keyed.Active
	default:
		return keyed.Protecting
	}
}
