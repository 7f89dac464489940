package grpcwire

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"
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
	fresh, err := c.dial(grpc.WithResolvers(rotatingDNS{resolver.Get("dns"), int(c.redials.Add(1) & math.MaxInt32)}))
	if err != nil {
		return err
	}
	c.mu.Lock()
	unused := fresh
	if !c.closed {
		c.conn, unused = fresh, c.conn
	}
	c.mu.Unlock()
	return unused.Close()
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
