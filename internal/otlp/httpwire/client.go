package httpwire

import (
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/internal/otlp/spare"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

const maxRedirects = 10

// client is an http.Client that can give up its connections. Closing the idle
// ones is not enough for that: an HTTP/2 connection to a host that has gone
// silent may never become idle.
type client struct {
	http.Client
	own    *transport // nil if the Client is the user's
	dialer dialer

	mu    sync.Mutex
	conns map[*conn]struct{} // nil once closed
}

func newClient(cfg Config) *client {
	c := &client{conns: map[*conn]struct{}{}}
	if cfg.Client != nil {
		c.Client = *cfg.Client
	} else {
		c.own = &transport{cfg: cfg, dial: c.dial}
		c.own.renew()
		c.Transport = c.own
	}
	theirs := c.CheckRedirect
	c.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if err := checkRedirect(next, via, cfg.NeedsHeaders); err != nil || theirs == nil {
			return err
		}
		return theirs(next, via)
	}
	return c
}

// checkRedirect follows only redirects that replay the request, 307 and 308.
// The others turn it into a GET, whose 200 would pass for delivery.
func checkRedirect(next *http.Request, via []*http.Request, needsHeaders bool) error {
	first := via[0].URL
	if next.Method != http.MethodPost || len(via) > maxRedirects || first.Scheme == "https" && next.URL.Scheme != "https" {
		return http.ErrUseLastResponse
	}
	// net/http forwards headers that it does not know to be secret.
	if next.URL.Scheme != first.Scheme || !strings.EqualFold(next.URL.Host, first.Host) {
		if needsHeaders {
			return http.ErrUseLastResponse
		}
		maps.DeleteFunc(next.Header, func(name string, _ []string) bool {
			return name != "Content-Type" && name != "Content-Encoding"
		})
		next.Header.Set("User-Agent", wire.UserAgent)
	}
	return nil
}

func (c *client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	raw, err := c.dialer.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conns == nil {
		_ = raw.Close()
		return nil, net.ErrClosed
	}
	tracked := &conn{raw, c}
	c.conns[tracked] = struct{}{}
	return tracked, nil
}

type conn struct {
	net.Conn
	owner *client
}

var copyBuffers spare.Pool[[]byte]

// ReadFrom writes a usual batch in one system call, where net/http would make
// a buffer for each request and a call for each 32 KiB.
func (c *conn) ReadFrom(r io.Reader) (int64, error) {
	buf, ok := copyBuffers.Get()
	if !ok {
		buf = make([]byte, 256<<10)
	}
	defer copyBuffers.Put(buf, len(buf))
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, r, buf)
}

func (c *conn) Close() error {
	c.owner.mu.Lock()
	delete(c.owner.conns, c)
	c.owner.mu.Unlock()
	return c.Conn.Close()
}

// redial makes the next request resolve the name and connect afresh. Of a
// user's client, only the idle connections can be closed.
func (c *client) redial() {
	c.dialer.markFailed()
	c.disconnect(map[*conn]struct{}{})
	if c.own != nil {
		c.own.renew()
	}
}

func (c *client) close() {
	if c.own != nil {
		c.disconnect(nil)
	}
}

func (c *client) disconnect(next map[*conn]struct{}) {
	c.CloseIdleConnections()
	c.mu.Lock()
	open := slices.Collect(maps.Keys(c.conns))
	if c.conns != nil {
		c.conns = next
	}
	c.mu.Unlock()
	for _, conn := range open {
		_ = conn.Close()
	}
}
