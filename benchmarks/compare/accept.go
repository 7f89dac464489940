package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/transport/tcp"
)

const (
	acceptTitle = "Accept, echo, close"
	// The loops differ by less than the machine's speed does from one moment to the
	// next. So they all run throughout, and take many short turns.
	acceptRounds, connectionsPerTurn = 3001, 25
)

// The bare loop runs twice: how far it is from itself shows what the method can
// resolve.
var acceptLoops = []struct {
	name  string
	serve func(context.Context, net.Listener)
}{
	{"a bare loop", bareLoop},
	{"Serve", func(ctx context.Context, ln net.Listener) {
		_ = tcp.Serve(ctx, ln, func(_ context.Context, conn net.Conn) { echo(conn) }) // a failure shows in the client
	}},
	{"the bare loop over NewListener", func(ctx context.Context, ln net.Listener) { bareLoop(ctx, tcp.NewListener(ln)) }},
	{"control: the bare loop again", bareLoop},
}

func compareAccepts(out io.Writer, rounds int) error {
	if err := flag.Set("test.benchtime", "1x"); err != nil {
		return err
	}
	nanos := make([][]float64, len(acceptLoops))
	result := testing.Benchmark(func(b *testing.B) {
		var clients []func(times int)
		for _, loop := range acceptLoops {
			clients = append(clients, startLoop(b, loop.serve))
		}
		for range rounds {
			for _, i := range rand.Perm(len(clients)) {
				used := cpuOf(b, func() { clients[i](connectionsPerTurn) })
				nanos[i] = append(nanos[i], float64(used)/connectionsPerTurn)
			}
		}
	})
	if result.N == 0 {
		return errors.New("the accept loops failed; go test -bench says why")
	}
	table := newTable(out, acceptTitle)
	for i, loop := range acceptLoops {
		fmt.Fprintln(table, percentMore.row(loop.name, nanos, i))
	}
	return table.Flush()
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

// startLoop serves until b ends, and returns a function that connects to the loop.
func startLoop(b *testing.B, serve func(context.Context, net.Listener)) (connect func(times int)) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	var server sync.WaitGroup
	server.Go(func() { serve(b.Context(), ln) })
	b.Cleanup(server.Wait)
	addr := ln.Addr().String()
	return func(times int) { callRemote[struct{}](b, "Connect", Connections{addr, times}) }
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
