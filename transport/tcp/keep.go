package tcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/resilience"
)

const defaultStableAfter = 10 * time.Second

// KeepConnected dials, calls handle with the connection, and dials again whenever
// handle returns, until ctx ends. handle runs on the caller's goroutine, and
// returns why the connection is lost; nil means that the peer closed it. The
// connection is closed when handle returns or ctx ends.
//
// A lost connection counts as a failure in the backoff, like a failed dial, so a
// server that accepts and then hangs up gets ever longer waits. One that lasted for
// [WithStableAfter] resets the backoff. The default policy never gives up,
// and its waits double from 100 ms to 30 s.
//
// KeepConnected returns nil if ctx ended. Otherwise the policy ran out or a dial
// failed for good, and the error is as for [Dialer.DialContext].
//
// It also returns if handle's error has a [resilience.RetryAfter] hint of over a
// minute.
func (d *Dialer) KeepConnected(ctx context.Context, network, address string, handle func(context.Context, net.Conn) error) error {
	if handle == nil {
		return errors.New("tcp.Dialer.KeepConnected needs a handler")
	}
	r := &redialer{dialer: d, network: network, address: address}
	for ctx.Err() == nil {
		conn, err := r.connect(ctx)
		if err != nil {
			if ctx.Err() != nil {
				break
			}
			return asNetError(err)
		}
		began := time.Now()
		err = handleAndClose(ctx, conn, handle)
		r.lost = fmt.Errorf("connection lost: %w", cmp.Or(err, io.EOF))
		if time.Since(began) >= cmp.Or(d.settings.stableAfter, defaultStableAfter) {
			r.failures = 0
		}
	}
	return nil
}

// redialer keeps the count of failures, and so the backoff, between connections.
type redialer struct {
	dialer           *Dialer
	network, address string
	failures         int   // in a row
	lost             error // why the last connection ended, until that is counted
}

// connect dials until it has a connection. The loss of the previous one counts as
// its first attempt, so that the loss and the wait after it have a span.
func (r *redialer) connect(ctx context.Context) (net.Conn, error) {
	policy := r.dialer.settings.policy
	if !r.dialer.settings.hasPolicy {
		policy = resilience.Forever()
	}
	wasLost := false
	attempt := func(ctx context.Context) (conn net.Conn, err error) {
		wasLost = r.lost != nil
		if wasLost {
			err, r.lost = r.lost, nil
		} else {
			conn, err = r.dialer.dialOnce(ctx, r.network, r.address)
		}
		if err != nil {
			r.failures++
		}
		return conn, err
	}
	retryable := func(err error) bool { return wasLost || worthRedialing(err) }
	opts := append(r.dialer.callOptions(r.address), option.WithEarlierFailures(r.failures))
	return resilience.AttemptIf(withoutDeadline{ctx}, policy, attempt, retryable, opts...)
}

// withoutDeadline ends when its context does, but does not say when that will be.
// Otherwise a wait that would pass the deadline would end KeepConnected early,
// and with an error.
type withoutDeadline struct{ context.Context }

func (withoutDeadline) Deadline() (time.Time, bool) { return time.Time{}, false }

// handleAndClose calls handle, and closes conn when it returns or ctx ends. That
// frees a handler which is blocked on conn.
func handleAndClose(ctx context.Context, conn net.Conn, handle func(context.Context, net.Conn) error) error {
	closeConn := sync.OnceFunc(func() { conn.Close() })
	defer closeConn()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, closeConn)()
	return handle(ctx, conn)
}
