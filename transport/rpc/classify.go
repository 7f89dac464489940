package rpc

import (
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/holdfast/holdfast/internal/circuit"
)

func (c *call) retryable(error) bool {
	code := c.status.Code()
	noConnection := code == codes.Unavailable && c.peer.Addr == nil
	return !c.noRetry && !c.unsent() && (c.timedOut || noConnection || slices.Contains(c.codes, code))
}

// BreakerResult implements [option.Protocol].
func (c *call) BreakerResult(error) (result circuit.Result, final bool) {
	switch code := c.status.Code(); {
	case c.unsent():
		return circuit.Unknown, true
	case code == codes.ResourceExhausted, code == codes.Unavailable && c.hint > 0: // throttling
		return circuit.Unknown, false
	case c.timedOut, slices.Contains(c.codes, code), code == codes.Unavailable, code == codes.DeadlineExceeded, code == codes.Internal:
		return circuit.Failure, false
	default:
		return circuit.Success, false
	}
}

// unsendable holds the starts of gRPC's messages about a request that it will
// not send. Their codes are ones that servers use too.
var unsendable = []string{
	"grpc: error while marshaling",
	"grpc: error while compressing",
	"grpc: message too large",
	"trying to send message larger than max",
	"grpc: Compressor is not installed",
	"no codec registered for content-subtype",
	"header key ",
	"there is an empty key in the header",
	"grpc: the client connection is closing",
}

// unsent reports whether the latest attempt failed in the client, through no
// fault of the server or the network. A server can fail with the same words,
// but its status comes with a trailer.
func (c *call) unsent() bool {
	return len(c.trailer) == 0 && slices.ContainsFunc(unsendable, func(start string) bool {
		return strings.HasPrefix(c.status.Message(), start)
	})
}
