package main

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/transport/tcp"
)

// The loops differ by little, so they take many short turns. The bare loop runs
// twice: how far it is from itself shows what the method can resolve.
func acceptComparisons() []comparison {
	return []comparison{{"Accept, echo, close", schedule{601, "100x"}, percentMore, []candidate{
		{"a bare loop", echoes(bareLoop)},
		{"Serve", echoes(func(ctx context.Context, ln net.Listener) {
			_ = tcp.Serve(ctx, ln, func(_ context.Context, conn net.Conn) { echo(conn) }) // a failure shows in the client
		})},
		{"the bare loop over NewListener", echoes(func(ctx context.Context, ln net.Listener) { bareLoop(ctx, tcp.NewListener(ln)) })},
		{"control: the bare loop again", echoes(bareLoop)},
	}}}
}

func bareLoop(ctx context.Context, ln net.Listener) {
	context.AfterFunc(ctx, func() { _ = ln.Close() })
	for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
		go func() {
			defer conn.Close()
			echo(conn)
		}()
	}
}

func echo(conn net.Conn) {
	var message [16]byte
	n, _ := conn.Read(message[:])
	_, _ = conn.Write(message[:n])
}

func echoes(serve func(context.Context, net.Listener)) func(*testing.B) {
	return func(b *testing.B) {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		must(b, err)
		var server sync.WaitGroup
		server.Go(func() { serve(b.Context(), ln) })
		b.Cleanup(server.Wait)
		connect := func(times int) { callRemote[struct{}](b, "Connect", Connections{ln.Addr().String(), times}) }
		connect(3) // so that the loop has started
		measure(b, func() { connect(b.N) })
	}
}

// Connections says where to connect, and how often.
type Connections struct {
	Addr  string
	Times int
}

// Connect makes the connections one after another, and has each echo a message.
func (*Remote) Connect(c Connections, _ *struct{}) error {
	for range c.Times {
		if err := sayHello(c.Addr); err != nil {
			return err
		}
	}
	return nil
}

func sayHello(addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	message := []byte("hello")
	if _, err := conn.Write(message); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, message); err != nil {
		return err
	}
	return conn.(*net.TCPConn).SetLinger(0) // or the ports run out
}
