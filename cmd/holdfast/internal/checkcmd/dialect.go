package checkcmd

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// followUpTimeout keeps a server that never answers from doubling the wait.
const followUpTimeout = 3 * time.Second

// A dialect is one of the ways in which a port may expect OTLP.
type dialect struct{ grpc, tls bool }

// findDialect tries the destination's own port in the dialects that it was not
// set up for, and returns the nearest that the server understands.
func findDialect(ctx context.Context, dest *config.Destination) (_ dialect, ok bool) {
	grpc, secure := dest.GRPC, dest.UsesTLS()
	others := []dialect{{grpc, !secure}}
	if !isGRPCTarget(dest) {
		others = append(others, dialect{!grpc, secure}, dialect{!grpc, !secure})
	}
	understood := make([]bool, len(others))
	var wg sync.WaitGroup
	for i, d := range others {
		wg.Go(func() { understood[i] = d.understood(probe(ctx, d.apply(*dest))) })
	}
	wg.Wait()
	for i, d := range others {
		if understood[i] {
			return d, true
		}
	}
	return dialect{}, false
}

// apply returns the settings for trying d. They hold no credentials, since these
// would go in the clear or to a server that is not verified.
func (d dialect) apply(dest config.Destination) config.Destination {
	if !dest.GRPC || !d.grpc {
		// The default port depends on the dialect, and must not change with it.
		u, port := dest.URL(), "443"
		if dest.Insecure && !dest.GRPC {
			port = "80"
		}
		dest.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	}
	dest.GRPC, dest.Insecure, dest.TLS = d.grpc, !d.tls, nil
	if d.tls {
		dest.TLS = &tls.Config{InsecureSkipVerify: true}
	}
	dest.Headers, dest.Path, dest.Compression, dest.JSON = nil, "/v1/"+dest.Signal.Name, "", false
	dest.Backend.AttemptTimeout = min(dest.Backend.AttemptTimeout, followUpTimeout)
	return dest
}

// understood reports whether the server spoke d, whatever it said in it.
func (d dialect) understood(o outcome) bool {
	switch {
	case o.NoAnswer || o.Unsent:
		return o.askedForCertificate
	case o.Verdict == wire.Accepted:
		return true
	case d.grpc:
		return !notGRPC.MatchString(o.words())
	}
	return !otherDialect.MatchString(o.Err.Error())
}

// explain says how to change dest for a server that speaks d.
func (d dialect) explain(dest *config.Destination) finding {
	scheme := "The server does not use TLS on this port. Begin the endpoint with http://, or use a port that has TLS."
	if d.tls {
		scheme = "The server expects TLS on this port. Begin the endpoint with https://."
	}
	if d.grpc == dest.GRPC {
		return finding{cause: causeTLS, advice: scheme}
	}
	advice := "This port speaks HTTP, not gRPC. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or use the port for gRPC, usually 4317."
	if d.grpc {
		advice = "This port speaks gRPC, not HTTP. Set OTEL_EXPORTER_OTLP_PROTOCOL=grpc, or use the port for HTTP, usually 4318."
	}
	if d.tls != dest.UsesTLS() {
		advice += " " + scheme
	}
	return finding{cause: causeProtocol, advice: advice}
}
