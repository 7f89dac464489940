// Package grpcwire sends OTLP requests over gRPC and reads the responses. It is
// given to an exporter as a [Dialer], so that package otlp does not link gRPC.
package grpcwire

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"path"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/holdfast/holdfast/internal/otlp/wire"
)

// A Dialer holds the settings that only gRPC has. The zero value is the defaults.
type Dialer struct {
	Credentials        credentials.TransportCredentials
	ReconnectionPeriod time.Duration
	ServiceConfig      string
	Options            []grpc.DialOption
	// Conn, if it is not nil, overrides the rest. It is never closed.
	Conn *grpc.ClientConn
}

// Target returns the target of Conn, or "" if there is none.
func (d Dialer) Target() string {
	if d.Conn == nil {
		return ""
	}
	return d.Conn.CanonicalTarget()
}

// MayAuthenticate reports whether the settings may hold credentials.
func (d Dialer) MayAuthenticate() bool {
	return d.Conn != nil || d.Credentials != nil || len(d.Options) > 0
}

// Dial returns a wire that has not connected yet. TLS settings override plaintext.
func (d Dialer) Dial(target string, plaintext bool, cfg wire.Config) (wire.Wire, error) {
	c := &connection{conn: d.Conn}
	if d.Conn == nil {
		c.dial = func(more ...grpc.DialOption) (*grpc.ClientConn, error) {
			return grpc.NewClient(target, slices.Concat(d.options(target, plaintext, cfg), more)...)
		}
		var err error
		if c.conn, err = c.dial(); err != nil {
			return nil, fmt.Errorf("WithEndpoint, WithServiceConfig or WithDialOption: %w", err)
		}
	}
	return &grpcWire{c, cfg, int(min(cfg.MaxResponseSize, math.MaxInt32)) | 1}, nil
}

func (d Dialer) options(target string, plaintext bool, cfg wire.Config) []grpc.DialOption {
	creds := d.Credentials
	switch {
	case creds != nil:
	case plaintext && cfg.TLS == nil:
		creds = insecure.NewCredentials()
	default:
		creds = credentials.NewTLS(cfg.CurrentTLS())
	}
	opts := []grpc.DialOption{grpc.WithUserAgent(wire.UserAgent)}
	if host := cfg.Headers["host"]; host != "" {
		creds = fixedName{creds, cmp.Or(creds.Info().ServerName, path.Base(target))} //nolint:staticcheck // gRPC still honors it
		opts = append(opts, grpc.WithAuthority(host))
	}
	opts = append(opts, grpc.WithTransportCredentials(creds))
	if d.ServiceConfig != "" {
		opts = append(opts, grpc.WithDefaultServiceConfig(d.ServiceConfig))
	}
	if d.ReconnectionPeriod > 0 {
		opts = append(opts, grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: d.ReconnectionPeriod}))
	}
	return append(opts, d.Options...)
}

// fixedName checks the server's certificate against the endpoint's name, as HTTP
// does. gRPC would check it against a Host header's.
type fixedName struct {
	credentials.TransportCredentials
	name string
}

func (f fixedName) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: f.TransportCredentials.Info().SecurityProtocol}
}

func (f fixedName) ClientHandshake(ctx context.Context, _ string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return f.TransportCredentials.ClientHandshake(ctx, f.name, conn)
}
