package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/tcp"
)

// A window is a part of every round in which something is broken.
type window struct{ from, to time.Duration }

// round is as long as the collector's script, so that the faults keep in step.
const round = 54 * time.Second

var (
	// The listener rides out the first shortage, and gives up in the second.
	shortages       = []window{{0, 5 * time.Second}, {28 * time.Second, 42 * time.Second}}
	paymentsOutages = []window{{16 * time.Second, 27 * time.Second}}

	errBusy    = errors.New("payments: too many requests")
	errReset   = errors.New("payments: connection reset by peer")
	errNoReply = errors.New("payments: no healthy upstream")
)

// shop simulates an application: a listener that runs short of descriptors,
// and a dependency behind a breaker. Both faults are simulated.
type shop struct {
	opened   time.Time
	listener *tcp.Listener
	breaker  *resilience.Breaker
}

func newShop(rec *view.Recorder) (*shop, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &shop{opened: time.Now()}
	s.listener = tcp.NewListener(starvedListener{ln, s}, tcp.WithName("storefront"),
		tcp.WithPolicy(resilience.Tries(9).Base(100*time.Millisecond).Cap(2*time.Second)))
	s.breaker = resilience.NewBreaker(5, 5*time.Second, resilience.WithName("payments"))
	rec.Watch(s.listener, s.breaker)
	return s, nil
}

func (s *shop) within(windows []window) bool {
	at := time.Since(s.opened) % round
	for _, w := range windows {
		if w.from <= at && at < w.to {
			return true
		}
	}
	return false
}

type starvedListener struct {
	net.Listener
	shop *shop
}

func (l starvedListener) Accept() (net.Conn, error) {
	if l.shop.within(shortages) {
		return nil, os.NewSyscallError("accept", syscall.EMFILE)
	}
	return l.Listener.Accept()
}

// accept takes connections. After giving up it rests, as a restart would.
func (s *shop) accept(ctx context.Context) error {
	context.AfterFunc(ctx, func() { s.listener.Close() })
	for {
		conn, err := s.listener.Accept()
		switch {
		case err == nil:
			conn.Close()
		case !errors.Is(err, tcp.ErrGaveUp):
			return err
		default:
			sleep(ctx, 5*time.Second)
		}
	}
}

// visit gives the listener something to accept.
func (s *shop) visit(ctx context.Context) error {
	for sleep(ctx, 250*time.Millisecond) {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.listener.Addr().String()); err == nil {
			conn.Close()
		}
	}
	return ctx.Err()
}

// charge calls the dependency. The page shows how each call went.
func (s *shop) charge(ctx context.Context) error {
	policy := resilience.Tries(4).Base(300 * time.Millisecond)
	budget := resilience.NewBudget(0.3, 4)
	for sleep(ctx, 700*time.Millisecond) {
		_, _ = resilience.Attempt(ctx, policy, s.pay,
			resilience.WithName("charge card"), resilience.WithBreaker(s.breaker), resilience.WithBudget(budget))
	}
	return ctx.Err()
}

func (s *shop) pay(ctx context.Context) (_ struct{}, err error) {
	sleep(ctx, 2*time.Millisecond+rand.N(20*time.Millisecond))
	switch luck := rand.N(20); {
	case s.within(paymentsOutages):
		err = errNoReply
	case luck == 0:
		err = resilience.RetryAfter(errBusy, 3*time.Second)
	case luck <= 2:
		err = errReset
	}
	return struct{}{}, err
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
