package otlp_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// proxy passes connections on to a target, or misbehaves as told.
type proxy struct {
	net.Listener
	mu       sync.Mutex
	target   string
	silenced chan struct{} // closed to stall the connections made so far
	closers  []io.Closer
}

// startProxy runs greet, if it is not nil, on each connection first. It passes
// the connection on if greet returns true.
func startProxy(t *testing.T, target string, greet func(net.Conn) bool) *proxy {
	return startProxyAt(t, "127.0.0.1:0", target, greet)
}

func startProxyAt(t *testing.T, address, target string, greet func(net.Conn) bool) *proxy {
	ln, err := net.Listen("tcp", address)
	check.NoError(t, err)
	p := &proxy{Listener: ln, target: target, silenced: make(chan struct{})}
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for client, err := ln.Accept(); err == nil; client, err = ln.Accept() {
			p.mu.Lock()
			target, silenced := p.target, p.silenced
			p.mu.Unlock()
			p.closers = append(p.closers, client)
			if greet != nil && !greet(client) {
				continue
			}
			if server, err := net.Dial("tcp", target); err == nil {
				p.closers = append(p.closers, server)
				copying.Go(func() { _, _ = io.Copy(unless{silenced, server}, client) })
				copying.Go(func() { _, _ = io.Copy(unless{silenced, client}, server) })
			}
		}
	})
	t.Cleanup(func() {
		_ = ln.Close()
		accepting.Wait()
		for _, c := range p.closers {
			_ = c.Close()
		}
		copying.Wait()
	})
	return p
}

// moveTo leaves the present connections open but dead.
func (p *proxy) moveTo(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.silenced)
	p.target, p.silenced = target, make(chan struct{})
}

type unless struct {
	silenced chan struct{}
	w        io.Writer
}

func (u unless) Write(p []byte) (int, error) {
	select {
	case <-u.silenced:
		return 0, errors.New("silenced")
	default:
		return u.w.Write(p)
	}
}

func TestGoAwayInMidRequestIsReplayed(t *testing.T) {
	id := check.NewIdentity(t)
	serverTLS := &tls.Config{Certificates: []tls.Certificate{id.Certificate}, NextProtos: []string{"h2"}}
	collector := startCollector(t, otlptest.WithTLS(serverTLS))
	var interrupted atomic.Bool
	p := startProxy(t, collector.Addr(), func(raw net.Conn) bool {
		if interrupted.Swap(true) {
			return true
		}
		conn := tls.Server(raw, serverTLS)
		_, _ = conn.Write([]byte{0, 0, 0, 4, 0, 0, 0, 0, 0}) // SETTINGS
		var seen []byte
		for buf := make([]byte, 4096); !bytes.Contains(seen, []byte("padding")); {
			n, err := conn.Read(buf)
			if seen = append(seen, buf[:n]...); err != nil {
				t.Errorf("before the request's body: %v", err)
				return false
			}
		}
		_, _ = conn.Write([]byte{0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}) // GOAWAY, having taken no stream
		return false
	})
	deliver(t, openAt(t, "https://"+p.Addr().String(), otlp.WithTLSClientConfig(&tls.Config{RootCAs: id.Pool})))
	check.Equal(t, "items", accepted(collector), upTo(0, 3))
}

func init() { childRoles["proxied"] = exportThroughProxy }

// net/http reads the proxy variables once, so this needs a process of its own.
func exportThroughProxy([]string) error {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("the name is the proxy's to resolve")
	}}
	exp, err := traces.open(append(patient, otlp.WithoutQueue())...)
	if err != nil {
		return err
	}
	return exp.send(context.Background(), []int{1}, "")
}

func TestProxiesApplyBesideCustomTLS(t *testing.T) {
	id := check.NewIdentity(t)
	collector := startCollector(t, otlptest.WithTLS(&tls.Config{Certificates: []tls.Certificate{id.Certificate}}))
	p := startProxy(t, collector.Addr(), func(conn net.Conn) bool {
		request := make([]byte, 4096)
		n, _ := conn.Read(request)
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		return bytes.HasPrefix(request[:n], []byte("CONNECT collector.test:4318 "))
	})
	proxyURL := &url.URL{Scheme: "http", Host: p.Addr().String()}

	cmd := child(t, "proxied")
	cmd.Env = append(cmd.Env, "HTTPS_PROXY="+proxyURL.String(), "NO_PROXY=", "no_proxy=",
		"OTEL_EXPORTER_OTLP_ENDPOINT=https://collector.test:4318", "OTEL_EXPORTER_OTLP_CERTIFICATE="+id.CertFile)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	deliver(t, openAt(t, "https://collector.test:4318", otlp.WithProxy(http.ProxyURL(proxyURL)), otlp.WithTLSClientConfig(&tls.Config{RootCAs: id.Pool})))
	check.Equal(t, "items", accepted(collector), []int{1, 0, 1, 2})
}
