package grpcwire

import (
	"cmp"
	"slices"

	"google.golang.org/grpc/resolver"
)

// rotatingDNS is gRPC's DNS resolver, with the addresses rotated by a number of
// places. Left alone, gRPC picks the first address that accepts connections,
// however overloaded it is.
type rotatingDNS struct {
	resolver.Builder
	places int
}

func (r rotatingDNS) Build(target resolver.Target, cc resolver.ClientConn, opts resolver.BuildOptions) (resolver.Resolver, error) {
	return r.Builder.Build(target, rotatingConn{cc, r.places}, opts)
}

type rotatingConn struct {
	resolver.ClientConn
	places int
}

func (c rotatingConn) UpdateState(state resolver.State) error {
	// They are sorted first, since a DNS server may rotate them too.
	state.Addresses = slices.SortedFunc(slices.Values(state.Addresses), func(a, b resolver.Address) int { return cmp.Compare(a.Addr, b.Addr) })
	if n := len(state.Addresses); n > 1 {
		state.Addresses = slices.Concat(state.Addresses[c.places%n:], state.Addresses[:c.places%n])
		state.Endpoints = nil // gRPC derives them from the addresses
	}
	return c.ClientConn.UpdateState(state)
}
