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

// A variant is a protocol, with or without TLS: one of the four ways to serve OTLP.
type variant struct{ grpc, tls bool }

// findVariant tries the destination's own port with the variants that it was not
// set up for, and returns the nearest that the server understands.
func findVariant(ctx context.Context, d *config.Destination) (_ variant, ok bool) {
	grpc, secure := d.GRPC, d.UsesTLS()
	others := []variant{{grpc, !secure}}
	if !isGRPCTarget(d) {
		others = append(others, variant{!grpc, secure}, variant{!grpc, !secure})
	}
	understood := make([]bool, len(others))
	var wg sync.WaitGroup
	for i, v := range others {
		wg.Go(func() { understood[i] = v.understood(probe(ctx, v.apply(*d))) })
	}
	wg.Wait()
	for i, v := range others {
		if understood[i] {
			return v, true
		}
	}
	return variant{}, false
}

// apply returns the settings for trying v. They hold no credentials, since these
// would go in the clear or to a server that is not verified.
func (v variant) apply(d config.Destination) config.Destination {
	if !d.GRPC || !v.grpc {
		// The default port depends on the variant, and must not change with it.
		u, port := d.URL(), "443"
		if d.Insecure && !d.GRPC {
			port = "80"
		}
		d.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	}
	d.GRPC, d.Insecure, d.TLS = v.grpc, !v.tls, nil
	if v.tls {
		d.TLS = &tls.Config{InsecureSkipVerify: true}
	}
	d.Headers, d.Path, d.Compression, d.JSON = nil, "/v1/"+d.Signal.Name, "", false
	d.Backend.AttemptTimeout = min(d.Backend.AttemptTimeout, followUpTimeout)
	return d
}

// understood reports whether the server spoke v, whatever it said in it.
func (v variant) understood(o outcome) bool {
	switch {
	case o.NoAnswer || o.Unsent:
		return o.askedForCertificate
	case o.Verdict == wire.Accepted:
		return true
	case v.grpc:
		return !notGRPC.MatchString(o.text())
	}
	return !otherVariant.MatchString(o.Err.Error())
}

// explain says how to change d for a server that speaks v.
func (v variant) explain(d *config.Destination) finding {
	scheme := "The server does not use TLS on this port. Begin the endpoint with http://, or use a port that has TLS."
	if v.tls {
		scheme = "The server expects TLS on this port. Begin the endpoint with https://."
	}
	if v.grpc == d.GRPC {
		return finding{cause: causeTLS, advice: scheme}
	}
	advice := "This port speaks HTTP, not gRPC. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or use the port for gRPC, usually 4317."
	if v.grpc {
		advice = "This port speaks gRPC, not HTTP. Set OTEL_EXPORTER_OTLP_PROTOCOL=grpc, or use the port for HTTP, usually 4318."
	}
	if v.tls != d.UsesTLS() {
		advice += " " + scheme
	}
	return finding{cause: causeProtocol, advice: advice}
}
