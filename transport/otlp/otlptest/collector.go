// Package otlptest is a collector for tests, which can be scripted to throttle,
// fail, hang, reset connections and go away.
//
// It serves OTLP/HTTP, in protobuf or JSON and plain, gzip or zstd, and
// OTLP/gRPC, all on one loopback port. It decodes requests with the
// OpenTelemetry Collector's pdata.
package otlptest

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/holdfast/holdfast/internal/memnet"
)

// Collector is a running test collector. It is safe for concurrent use, and
// accepts everything until told otherwise.
type Collector struct {
	tls       *tls.Config
	inMemory  bool
	countOnly bool
	addr      string

	mu       sync.Mutex
	run      *run // nil while stopped
	script   []Reply
	standing func(Request) Reply
	requests []Request
	items    int64
}

// run is the time from a start to a stop.
type run struct {
	listener net.Listener
	http     *http.Server
	grpc     *grpc.Server
	working  sync.WaitGroup
}

// An Option configures [Start].
type Option func(*Collector)

// WithTLS serves TLS.
func WithTLS(config *tls.Config) Option { return func(c *Collector) { c.tls = config } }

// InMemory opens no socket, so that the collector works under testing/synctest.
// Clients must connect with [Collector.Dial].
func InMemory() Option { return func(c *Collector) { c.inMemory = true } }

// CountOnly keeps no requests, so that a long run takes no memory.
func CountOnly() Option { return func(c *Collector) { c.countOnly = true } }

// Start returns a collector that listens on a free loopback port. Call
// [Collector.Stop] when done.
func Start(opts ...Option) (*Collector, error) {
	c := &Collector{addr: "127.0.0.1:0"}
	for _, opt := range opts {
		opt(c)
	}
	c.Always(Accept())
	if err := c.Restart(); err != nil {
		return nil, err
	}
	if !c.inMemory {
		c.addr = c.run.listener.Addr().String()
	}
	return c, nil
}

// Addr returns the host and port, which stay the same across restarts.
func (c *Collector) Addr() string { return c.addr }

// URL returns the base URL, without a path.
func (c *Collector) URL() string {
	if c.tls != nil {
		return "https://" + c.addr
	}
	return "http://" + c.addr
}

// Dial connects to the collector, whatever network and address it is given.
// It fits [http.Transport.DialContext].
func (c *Collector) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	if !c.inMemory {
		return new(net.Dialer).DialContext(ctx, "tcp", c.addr)
	}
	c.mu.Lock()
	r := c.run
	c.mu.Unlock()
	if r == nil {
		return nil, memnet.ErrNotListening
	}
	return r.listener.(*memnet.Listener).Dial(ctx, c.addr)
}

// Restart listens again after [Collector.Stop]. The script and what was
// received are as they were. It does nothing if the collector is running.
func (c *Collector) Restart() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run != nil {
		return nil
	}
	r := &run{grpc: grpc.NewServer(grpc.UnknownServiceHandler(c.serveGRPC), grpc.MaxRecvMsgSize(maxBodyBytes))}
	if c.inMemory {
		r.listener = memnet.Listen()
	} else if r.listener, err = net.Listen("tcp", c.addr); err != nil {
		return err
	}
	r.http = &http.Server{
		Handler:   c.handler(r),
		TLSConfig: c.tls.Clone(),
		Protocols: new(http.Protocols),
		ErrorLog:  log.New(io.Discard, "", 0), // failed handshakes are part of the job
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	r.http.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			r.working.Add(1)
		case http.StateClosed:
			r.working.Done()
		}
	}
	r.http.Protocols.SetHTTP1(true)
	r.http.Protocols.SetHTTP2(true)
	r.http.Protocols.SetUnencryptedHTTP2(true)
	r.working.Go(func() { // until Stop closes the server
		if c.tls != nil {
			_ = r.http.ServeTLS(r.listener, "", "")
		} else {
			_ = r.http.Serve(r.listener)
		}
	})
	c.run = r
	return nil
}

// Stop closes the port and every connection, as a crash would, and waits for
// the requests in progress to end.
func (c *Collector) Stop() {
	c.mu.Lock()
	r := c.run
	c.run = nil
	c.mu.Unlock()
	if r != nil {
		_ = r.http.Close()
		_ = r.listener.Close() // in case Serve has not taken it yet
		r.working.Wait()
		r.grpc.Stop()
	}
}

// Script answers the next requests with replies, one each, after any that are
// scripted already.
func (c *Collector) Script(replies ...Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.script = append(c.script, replies...)
}

// Always answers with reply whenever the script is empty.
func (c *Collector) Always(reply Reply) { c.Decide(func(Request) Reply { return reply }) }

// Decide answers with what f returns whenever the script is empty. f may be
// called concurrently.
func (c *Collector) Decide(f func(Request) Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.standing = f
}

// Requests returns every request that could be decoded, in order of arrival.
func (c *Collector) Requests() []Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.requests)
}

// Items returns how many spans, data points and log records were accepted. An
// item that was accepted twice counts twice.
func (c *Collector) Items() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.items
}
