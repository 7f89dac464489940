package tcp_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/tcp"
)

// peer is an address for dials that go to a fake, and never to the network.
const peer = "db.test:5432"

var errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}

// through makes each dial an Accept of f, and so a step of its script.
func through(f *fake) tcp.Option {
	return tcp.WithDialFunc(func(context.Context, string, string) (net.Conn, error) { return f.Accept() })
}

func TestDialerFollowsTheCurve(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		rec, f := spantest.New(), newFake(errRefused, &net.DNSError{IsNotFound: true}, errShort, nil)
		conn, err := tcp.NewDialer(through(f), tries(4), tcp.WithTracerProvider(rec.TracerProvider), tcp.WithMeterProvider(rec.MeterProvider)).
			DialContext(t.Context(), "tcp", peer)
		check.NoError(t, err)
		conn.Close()
		check.Equal(t, "dials", f.acceptedAt(), []time.Duration{0, 10 * ms, 30 * ms, 70 * ms})
		check.Equal(t, "errors", rec.Attempts().Strings(semconv.ErrorTypeKey), []string{"connection_refused", "dns", "too_many_open_files", ""})
		check.Equal(t, "name", rec.Calls()[0].Name(), "tcp.dial")
		check.Equal(t, "address", rec.Calls().Strings(semconv.ServerAddressKey), []string{"db.test"})
		check.Equal(t, "attempts counted", rec.Metric(t, "holdfast.retry.attempts", telemetry.ComponentKey.String("dialer")), 4)
	})
}

func TestDialerGivesUpOrIsCanceled(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		f := newFake().failWith(errRefused)
		_, err := tcp.NewDialer(through(f)).DialContext(t.Context(), "tcp", peer)
		check.ErrorIs(t, err, resilience.ErrExhausted, syscall.ECONNREFUSED)
		check.Equal(t, "is a timeout", err.(net.Error).Timeout(), false) //nolint:errorlint // as callers of a dialer do
		check.Equal(t, "dials by default", f.acceptedAt(), []time.Duration{0, 100 * ms, 300 * ms})

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(ms, cancel)
		_, err = tcp.NewDialer(through(f)).DialContext(ctx, "tcp", peer)
		check.ErrorIs(t, err, context.Canceled, syscall.ECONNREFUSED)
		check.Equal(t, "returned at", time.Since(f.start), 301*ms)
	})
}

func TestDialerTimesOutAnAttempt(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		began := time.Now()
		_, err := tcp.NewDialer(tries(3), tcp.WithAttemptTimeout(time.Second), tcp.WithDialFunc(func(ctx context.Context, _, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})).DialContext(t.Context(), "tcp", peer)
		check.ErrorIs(t, err, resilience.ErrExhausted, context.DeadlineExceeded)
		check.Equal(t, "is a timeout", os.IsTimeout(err), true)
		check.Equal(t, "elapsed", time.Since(began), 3030*ms)
	})
}

func TestWhatRedialingCannotFix(t *testing.T) {
	plain, untrusted := httptest.NewServer(nil), httptest.NewUnstartedServer(nil)
	defer plain.Close()
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	for name, tc := range map[string]struct{ network, address string }{
		"no port":         {"tcp", "127.0.0.1"},
		"unknown network": {"pigeon", plain.Listener.Addr().String()},
		"not TLS":         {"tcp", plain.Listener.Addr().String()},
		"untrusted":       {"tcp", untrusted.Listener.Addr().String()},
	} {
		rec := spantest.New()
		dialer := tcp.NewDialer(tcp.WithDialFunc(new(tls.Dialer).DialContext), tcp.WithTracerProvider(rec.TracerProvider))
		_, _ = dialer.DialContext(t.Context(), tc.network, tc.address)
		check.Equal(t, name, rec.Calls().Strings(telemetry.OutcomeKey), []string{"permanent"})
		check.Equal(t, name+" ends KeepConnected", dialer.KeepConnected(t.Context(), tc.network, tc.address, drain) != nil, true)
	}
}

func TestADialedConnectionIsPlainAndOutlivesTheDial(t *testing.T) {
	ln := loopback(t)
	defer serve(t, ln, echo, tcp.WithGracePeriod(0))()
	for _, dialer := range []*tcp.Dialer{new(tcp.Dialer), tcp.NewDialer(tcp.WithAttemptTimeout(time.Hour))} {
		ctx, cancel := context.WithCancel(t.Context())
		conn, err := dialer.DialContext(ctx, "tcp", ln.Addr().String())
		cancel()
		check.NoError(t, err)
		checkEchoes(t, conn.(*net.TCPConn))
		conn.Close()
	}
}

func TestDialerBeneathAnHTTPTransport(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	var dials atomic.Int64
	dialer := tcp.NewDialer(tries(3), tcp.WithDialFunc(func(ctx context.Context, network, address string) (net.Conn, error) {
		if dials.Add(1) < 3 {
			return nil, errRefused
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}))
	client := &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}}
	defer client.CloseIdleConnections()
	resp, err := client.Post(server.URL, "text/plain", nil)
	check.NoError(t, err)
	resp.Body.Close()
	check.Equal(t, "dials", dials.Load(), 3)
}

func drain(_ context.Context, conn net.Conn) error {
	_, err := io.Copy(io.Discard, conn)
	return err
}

func TestOnlyAConnectionThatLastedStartsTheCurveAfresh(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		rec, f := spantest.New(), newFake(errRefused, nil, nil, nil, errRefused, nil, nil)
		lives, errReset := []time.Duration{0, 999 * ms, time.Second, 0, 0}, errors.New("reset")
		dialer := tcp.NewDialer(through(f), tcp.WithPolicy(resilience.Tries(4).Base(10*ms)), tcp.WithStableAfter(time.Second), tcp.WithTracerProvider(rec.TracerProvider))
		var conns []net.Conn
		err := dialer.KeepConnected(t.Context(), "tcp", peer, func(_ context.Context, conn net.Conn) error {
			time.Sleep(lives[len(conns)])
			conns = append(conns, conn)
			return errReset
		})
		check.ErrorIs(t, err, resilience.ErrExhausted, errReset)
		check.Equal(t, "waits", rec.Attempts().Durations(telemetry.WaitKey), []time.Duration{10 * ms, 20 * ms, 40 * ms, 10 * ms, 20 * ms, 40 * ms})
		check.Equal(t, "dials", f.acceptedAt(), []time.Duration{0, 10 * ms, 30 * ms, 1069 * ms, 2079 * ms, 2099 * ms, 2139 * ms})
		for _, conn := range conns {
			_, err := conn.Read(nil)
			check.ErrorIs(t, err, io.ErrClosedPipe)
		}
	})
}

func TestKeepConnectedGoesOnUntilItsContextEnds(t *testing.T) {
	for name, f := range map[string]func() *fake{
		"in a wait":       func() *fake { return newFake().failWith(errRefused) },
		"while connected": func() *fake { return newFake(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				f := f()
				check.NoError(t, tcp.NewDialer(through(f)).KeepConnected(ctx, "tcp", peer, drain))
				check.Equal(t, "returned at", time.Since(f.start), time.Hour)
			})
		})
	}
}

func TestKeepConnectedToAServerThatHangsUp(t *testing.T) {
	ln := loopback(t)
	defer serve(t, ln, func(context.Context, net.Conn) {})()
	connections := 0
	err := tcp.NewDialer(tries(3), tcp.WithStableAfter(time.Hour)).KeepConnected(t.Context(), "tcp", ln.Addr().String(), func(ctx context.Context, conn net.Conn) error {
		connections++
		return drain(ctx, conn)
	})
	check.ErrorIs(t, err, resilience.ErrExhausted, io.EOF)
	check.Equal(t, "connections", connections, 3)
}

func TestKeepConnectedWithoutAHandler(t *testing.T) {
	check.ErrorHas(t, tcp.NewDialer(through(newFake())).KeepConnected(t.Context(), "tcp", peer, nil), "handler")
}
