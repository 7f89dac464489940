package otlpgrpc

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"

	"github.com/holdfast/holdfast/internal/otlp/config"
)

// reconnectWait is how long a user's connection gets to come back.
const reconnectWait = time.Second

// connection is a ClientConn that can be told to start afresh. Left alone,
// gRPC waits up to two minutes before it reconnects, fails every call
// meanwhile, and keeps using a connection that has silently died.
type connection struct {
	dial    func(...grpc.DialOption) (*grpc.ClientConn, error) // nil if the ClientConn is the user's
	redials atomic.Int32

	mu     sync.Mutex
	conn   *grpc.ClientConn
	closed bool
}

func newConnection(s *config.Settings) (*connection, error) {
	o := optionsOf(s)
	if o.conn != nil {
		return &connection{conn: o.conn}, nil
	}
	creds := o.credentials
	switch {
	case creds != nil:
	case s.Insecure && s.TLS == nil:
		creds = insecure.NewCredentials()
	default:
		creds = credentials.NewTLS(s.TLS)
	}
	opts := []grpc.DialOption{grpc.WithUserAgent(config.UserAgent)}
	if host := s.Headers["host"]; host != "" {
		creds = fixedName{creds, cmp.Or(creds.Info().ServerName, path.Base(s.Host))} //nolint:staticcheck // gRPC still honors it
		opts = append(opts, grpc.WithAuthority(host))
	}
	opts = append(opts, grpc.WithTransportCredentials(creds))
	if o.serviceConfig != "" {
		opts = append(opts, grpc.WithDefaultServiceConfig(o.serviceConfig))
	}
	if o.reconnectionPeriod > 0 {
		opts = append(opts, grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: o.reconnectionPeriod}))
	}
	opts = append(opts, o.dialOptions...)

	c := &connection{dial: func(more ...grpc.DialOption) (*grpc.ClientConn, error) {
		return grpc.NewClient(s.Host, slices.Concat(opts, more)...)
	}}
	var err error
	if c.conn, err = c.dial(); err != nil {
		return nil, fmt.Errorf("WithEndpoint, WithServiceConfig or WithDialOption: %w", err)
	}
	return c, nil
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

func (c *connection) current() *grpc.ClientConn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn
}

func (c *connection) redial(ctx context.Context) error {
	if c.dial == nil {
		conn := c.current()
		conn.ResetConnectBackoff()
		ctx, cancel := context.WithTimeout(ctx, reconnectWait)
		defer cancel()
		conn.WaitForStateChange(ctx, connectivity.TransientFailure)
		return nil
	}
	spare, err := c.dial(grpc.WithResolvers(rotatingDNS{resolver.Get("dns"), int(c.redials.Add(1) & math.MaxInt32)}))
	if err != nil {
		return err
	}
	c.mu.Lock()
	if !c.closed {
		c.conn, spare = spare, c.conn
	}
	c.mu.Unlock()
	return spare.Close()
}

// Close implements wire.Wire.
func (c *connection) Close() error {
	if c.dial == nil {
		return nil
	}
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	return c.current().Close()
}
