// Package dial chooses the wire that a destination's settings ask for.
package dial

import (
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/httpwire"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// Wire returns a wire to the destination, which has not connected yet.
func Wire(s *config.Settings) (wire.Wire, error) {
	if s.GRPC {
		return s.DialGRPC(s)
	}
	return httpwire.New(s), nil
}
