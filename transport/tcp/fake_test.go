package tcp_test

import (
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/tcp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

var (
	errShort   = acceptError(syscall.EMFILE)
	errAborted = acceptError(syscall.ECONNABORTED)
)

// acceptError wraps errno as package net does.
func acceptError(errno syscall.Errno) error {
	return &net.OpError{Op: "accept", Net: "tcp", Err: os.NewSyscallError("accept", errno)}
}

// tries is a policy that waits 10, 20, 40, 40... ms.
func tries(n int) tcp.Option { return tcp.WithPolicy(resilience.Tries(n).Base(10 * ms).Cap(40 * ms)) }

// fake is a listener for synctest bubbles. Each Accept takes the next step of
// the script: an error, or nil for a connection. Past the script it fails with
// fault if there is one, and otherwise waits for dial.
type fake struct {
	start  time.Time
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once

	mu     sync.Mutex
	script []error
	fault  error
	calls  []time.Duration
}

func newFake(script ...error) *fake {
	return &fake{start: time.Now(), script: script, conns: make(chan net.Conn, 16), closed: make(chan struct{})}
}

func (f *fake) failWith(err error) *fake {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fault = err
	return f
}

// acceptedAt returns when each Accept was called.
func (f *fake) acceptedAt() []time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.calls
}

func (f *fake) dial() net.Conn {
	client, server := net.Pipe()
	f.conns <- server
	return client
}

func (f *fake) Accept() (net.Conn, error) {
	f.mu.Lock()
	f.calls = append(f.calls, time.Since(f.start))
	err, scripted := f.fault, len(f.script) > 0
	if scripted {
		err, f.script = f.script[0], f.script[1:]
	}
	f.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if scripted {
		_, server := net.Pipe()
		return server, nil
	}
	select {
	case conn := <-f.conns:
		return conn, nil
	case <-f.closed:
		return nil, net.ErrClosed
	}
}

func (f *fake) Close() error {
	f.once.Do(func() { close(f.closed) })
	return nil
}

func (f *fake) Addr() net.Addr              { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7} }
func (f *fake) SetDeadline(time.Time) error { return nil }

// hooked calls a function at the start of each Accept.
type hooked struct {
	net.Listener
	before func()
}

func (l hooked) Accept() (net.Conn, error) {
	l.before()
	return l.Listener.Accept()
}

// recorded wraps ln, and records to a new Recording.
func recorded(ln net.Listener, opts ...tcp.Option) (*tcp.Listener, *spantest.Recording) {
	rec := spantest.New()
	opts = append(opts, tcp.WithTracerProvider(rec.TracerProvider), tcp.WithMeterProvider(rec.MeterProvider))
	return tcp.NewListener(ln, opts...), rec
}

func loopback(t *testing.T) net.Listener {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	t.Cleanup(func() { ln.Close() })
	return ln
}

func dial(t *testing.T, ln net.Listener) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", ln.Addr().String())
	check.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// inBackground runs f in a goroutine, and returns where its error will be.
func inBackground(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

// acceptOnce accepts a connection and closes it.
func acceptOnce(ln net.Listener) error {
	conn, err := ln.Accept()
	if err != nil {
		return err
	}
	return conn.Close()
}
