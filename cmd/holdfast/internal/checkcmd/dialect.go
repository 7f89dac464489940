package checkcmd

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/target"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// followUpTimeout keeps a server that never answers from doubling the wait.
const followUpTimeout = 3 * time.Second

// A dialect is one of the ways in which a port may expect OTLP.
type dialect struct{ grpc, tls bool }

// findDialect tries the destination's own port in the dialects that it was not
// set up for, and returns the nearest that the server understands.
func findDialect(ctx context.Context, s *config.Settings) (_ dialect, ok bool) {
	grpc, secure := s.GRPC, target.UsesTLS(s)
	others := []dialect{{grpc, !secure}}
	if !isGRPCTarget(s) {
		others = append(others, dialect{!grpc, secure}, dialect{!grpc, !secure})
	}
	understood := make([]bool, len(others))
	var wg sync.WaitGroup
	for i, d := range others {
		wg.Go(func() { understood[i] = d.understood(probe(ctx, d.apply(*s))) })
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
func (d dialect) apply(s config.Settings) config.Settings {
	if !s.GRPC || !d.grpc {
		// The default port depends on the dialect, and must not change with it.
		u, port := s.URL(), "443"
		if s.Insecure && !s.GRPC {
			port = "80"
		}
		s.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	}
	s.GRPC, s.Insecure, s.TLS = d.grpc, !d.tls, nil
	if d.tls {
		s.TLS = &tls.Config{InsecureSkipVerify: true}
	}
	s.Headers, s.Path, s.Compression, s.JSON = nil, "/v1/"+s.Signal.Name, "", false
	s.Destination.AttemptTimeout = min(s.Destination.AttemptTimeout, followUpTimeout)
	return s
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

// explain says how to change s for a server that speaks d.
func (d dialect) explain(s *config.Settings) finding {
	scheme := "The server does not use TLS on this port. Begin the endpoint with http://, or use a port that has TLS."
	if d.tls {
		scheme = "The server expects TLS on this port. Begin the endpoint with https://."
	}
	if d.grpc == s.GRPC {
		return finding{cause: causeTLS, advice: scheme}
	}
	advice := "This port speaks HTTP, not gRPC. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or use the port for gRPC, usually 4317."
	if d.grpc {
		advice = "This port speaks gRPC, not HTTP. Set OTEL_EXPORTER_OTLP_PROTOCOL=grpc, or use the port for HTTP, usually 4318."
	}
	if d.tls != target.UsesTLS(s) {
		advice += " " + scheme
	}
	return finding{cause: causeProtocol, advice: advice}
}
