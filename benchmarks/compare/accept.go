package main

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/transport/tcp"
)

const acceptComparison = "accept, echo, close"

func acceptComparisons() []comparison {
	return []comparison{{acceptComparison, []candidate{
		{"a bare loop", echoes(bareLoop)},
		{"the same over tcp.NewListener", echoes(func(ctx context.Context, ln net.Listener) { bareLoop(ctx, tcp.NewListener(ln)) })},
		{"tcp.Serve", echoes(func(ctx context.Context, ln net.Listener) {
			_ = tcp.Serve(ctx, ln, func(_ context.Context, conn net.Conn) { echo(conn) }) // a failure shows in the client
		})},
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
		message := []byte("hello")
		for b.Loop() {
			conn, err := net.DialTCP("tcp", nil, ln.Addr().(*net.TCPAddr))
			must(b, err)
			_, err = conn.Write(message)
			must(b, err)
			_, err = io.ReadFull(conn, message)
			must(b, err)
			must(b, conn.SetLinger(0)) // or the ports run out
			must(b, conn.Close())
		}
	}
}
