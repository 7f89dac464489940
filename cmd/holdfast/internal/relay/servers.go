package relay

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/transport/tcp"
)

// pageConnections bounds the copies of the page's data that viewers hold.
const pageConnections = 16

// servers are HTTP servers that share a limit on connections, and stop together.
type servers struct {
	monitor     *monitor
	failed      chan<- error
	connections *connections
	all         []*http.Server
	serving     sync.WaitGroup
}

func newServers(m *monitor, failed chan<- error, maxConnections int) *servers {
	return &servers{monitor: m, failed: failed, connections: newConnections(maxConnections)}
}

// serveOTLP listens on the address of a flag, unless that is empty.
func (s *servers) serveOTLP(flag, address string, h *handler, tlsConfig *tls.Config) error {
	server := &http.Server{
		Handler: h, TLSConfig: tlsConfig.Clone(), Protocols: new(http.Protocols), ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute,
		// What HTTP/2 reads ahead is outside the receiver's count, so it is kept small.
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: 128 << 10, MaxReceiveBufferPerStream: 128 << 10},
	}
	server.ConnContext = withConn
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(tlsConfig != nil)
	server.Protocols.SetUnencryptedHTTP2(tlsConfig == nil)
	bound, err := s.serve(flag, address, server)
	if bound != nil && !bound.IP.IsLoopback() && (h.token == nil || tlsConfig == nil) {
		s.monitor.log.Warn("--"+flag+" is beyond loopback", "token", h.token != nil, "tls", tlsConfig != nil)
	}
	return err
}

func (s *servers) servePage(address string, h http.Handler) error {
	_, err := s.serve("page", address, &http.Server{Handler: h, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second})
	return err
}

func (s *servers) serve(flag, address string, server *http.Server) (*net.TCPAddr, error) {
	if address == "" {
		return nil, nil
	}
	raw, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	listener := tcp.NewListener(raw, tcp.WithName("relay."+flag), tcp.WithTracerProvider(s.monitor.tracers), tcp.WithMeterProvider(s.monitor.meters))
	s.monitor.recorder.Watch(listener)
	server.ReadHeaderTimeout, server.IdleTimeout, server.MaxHeaderBytes = 10*time.Second, 5*time.Minute, 16<<10
	server.ConnState, server.ErrorLog = s.connections.changed, log.New(serverLog{s.monitor}, "", 0)

	scheme, run := "http", func() error { return server.Serve(listener) }
	if server.TLSConfig != nil {
		scheme, run = "https", func() error { return server.ServeTLS(listener, "", "") }
	}
	s.all = append(s.all, server)
	s.serving.Go(func() {
		if err := run(); !errors.Is(err, http.ErrServerClosed) {
			s.failed <- fmt.Errorf("--%s: %w", flag, err)
		}
	})
	s.monitor.log.Info("listening", flag, scheme+"://"+raw.Addr().String())
	return raw.Addr().(*net.TCPAddr), nil
}

// stop gives requests that long to end. Those that it cuts off were not acknowledged,
// so their senders retry.
func (s *servers) stop(grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	for _, server := range s.all {
		s.serving.Go(func() {
			if server.Shutdown(ctx) != nil {
				_ = server.Close() // it fails only on the listener, which is closed already
			}
		})
	}
	s.serving.Wait()
}

// serverLog counts what net/http would log, such as failed handshakes, as refusals.
// Any sender can cause those, so they must not flood the log either.
type serverLog struct{ monitor *monitor }

func (l serverLog) Write(line []byte) (int, error) {
	// A health check that only connects ends so.
	if text := strings.TrimSpace(string(line)); !strings.HasSuffix(text, ": EOF") {
		l.monitor.count(nil, receive.Refused(receive.Unavailable("connection", text)), "")
	}
	return len(line), nil
}
