package config

import (
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// Protocol is what the options say about the choice between HTTP and gRPC.
type Protocol struct {
	// GRPC, if it is not nil, asks for gRPC, and dials the destinations that have no
	// dialer of their own.
	GRPC GRPCDialer
	// FromEnv leaves the choice to the protocol variable. It needs GRPC.
	FromEnv bool
	// Automatic is for a program that has no constructor to choose with. It adds to
	// FromEnv that HasGRPCOption decides where the variable is unset, and that options
	// for the other protocol are reported.
	Automatic     bool
	HasGRPCOption bool

	hasHTTPOption bool
}

// A GRPCDialer is a grpcwire.Dialer. The interface keeps gRPC out of programs that
// do not use it.
type GRPCDialer interface {
	Dial(target string, plaintext bool, cfg wire.Config) (wire.Wire, error)
	// Target is that of a connection that the user gave, or "".
	Target() string
	MayAuthenticate() bool
}

func (p Protocol) usesGRPC(signal *encode.Signal) bool {
	named := protocolVariable(signal)
	return p.GRPC != nil && (!p.FromEnv || named == "grpc" || named == "" && p.Automatic && p.HasGRPCOption)
}

// protocolVariable returns the protocol that the variables name, without a warning.
func protocolVariable(signal *encode.Signal) string {
	return environment{signal, new(Problems)}.protocol()
}
