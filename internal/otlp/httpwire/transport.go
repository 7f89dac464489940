package httpwire

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// A transport is an http.Transport that can be replaced, since the TLS settings of one
// must not change once it is in use.
type transport struct {
	cfg     Config
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
	current atomic.Pointer[http.Transport]
}

// renew makes later requests use the TLS settings as they are now.
func (t *transport) renew() {
	next := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         t.dial,
		TLSClientConfig:     t.cfg.CurrentTLS(),
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: t.cfg.IdleConnections,
		IdleConnTimeout:     90 * time.Second,
		TLSHandshakeTimeout: t.cfg.HandshakeTimeout,
	}
	if t.cfg.Proxy != nil {
		next.Proxy = t.cfg.Proxy
	}
	t.current.Store(next)
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.current.Load().RoundTrip(req)
}

// CloseIdleConnections is called by the http.Client's method of that name.
func (t *transport) CloseIdleConnections() { t.current.Load().CloseIdleConnections() }
