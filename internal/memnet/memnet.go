// Package memnet connects clients to a server in memory. A goroutine that waits
// on a socket stops the clock of a testing/synctest bubble; one that waits here
// does not.
package memnet

import (
	"context"
	"net"
	"sync"
)

// ErrNotListening is the error of a dial that no listener answers.
var ErrNotListening error = &net.OpError{Op: "dial", Net: "memory", Err: net.ErrClosed}

// Listener is a net.Listener whose connections are net.Pipes. gRPC's bufconn
// will not do: a deadline that net/http sets and clears can still fire.
type Listener struct {
	conns  chan net.Conn
	closed chan struct{}
	close  sync.Once
}

// Listen returns an open listener.
func Listen() *Listener {
	return &Listener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Dial connects to l, whatever the address. It suits grpc.WithContextDialer.
func (l *Listener) Dial(ctx context.Context, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, ErrNotListening
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// DialContext is Dial in the form that http.Transport takes.
func (l *Listener) DialContext(ctx context.Context, _, addr string) (net.Conn, error) {
	return l.Dial(ctx, addr)
}

// Accept waits for a dial.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close ends the waiting dials and accepts. Connections stay open.
func (l *Listener) Close() error {
	l.close.Do(func() { close(l.closed) })
	return nil
}

// Addr returns the same placeholder for every listener.
func (*Listener) Addr() net.Addr { return &net.UnixAddr{Name: "memory", Net: "memory"} }
