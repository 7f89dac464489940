package tcp_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/tcp"
)

// faulty is a wrapper with errors of its own. Each connection from beneath takes
// the next one, and is dropped unless that is nil.
type faulty struct {
	net.Listener
	errs []error
}

func (l *faulty) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil && len(l.errs) > 0 {
		if err, l.errs = l.errs[0], l.errs[1:]; err != nil {
			conn.Close()
			return nil, err
		}
	}
	return conn, err
}

func TestServeRetriesAWrappersOwnErrors(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake(nil, nil, nil)
		ln, rec := recorded(inner, tries(3))
		stop := serve(t, &faulty{ln, []error{errShort, errAborted, errShort}}, echo, tcp.WithGracePeriod(0))
		time.Sleep(15 * ms)
		check.Equal(t, "status", []any{ln.Status().State, ln.Status().Failures}, []any{telemetry.StateFailing, 2})
		checkEchoes(t, inner.dial())
		check.Equal(t, "state afterwards", ln.Status().State, telemetry.StateHealthy)
		stop()
		check.Equal(t, "accepts", inner.acceptedAt()[:4], []time.Duration{0, 10 * ms, 10 * ms, 30 * ms})
		check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{"recovered"})
	})
}

func TestServeOverAWrapperEndsOnce(t *testing.T) {
	broken := acceptError(syscall.EBADF)
	everything := tcp.WithClassifier(func(error) tcp.Class { return tcp.Shortage })
	for name, tc := range map[string]struct {
		inner, wrapper []error
		opts           []tcp.Option
		want           error
		outcome        string
		state          telemetry.State
	}{
		"the wrapper's shortage":    {[]error{nil, nil}, []error{errShort, errShort}, nil, tcp.ErrGaveUp, "exhausted", telemetry.StateGaveUp},
		"the wrapper's fatal error": {[]error{nil}, []error{broken}, nil, broken, "permanent", telemetry.StateStopped},
		"a shortage beneath":        {[]error{errShort, errShort}, nil, []tcp.Option{everything}, tcp.ErrGaveUp, "exhausted", telemetry.StateGaveUp},
		"a fatal error beneath":     {[]error{broken}, nil, nil, broken, "permanent", telemetry.StateStopped},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				ln, rec := recorded(newFake(tc.inner...), append(tc.opts, tries(2))...)
				check.ErrorIs(t, tcp.Serve(t.Context(), &faulty{ln, tc.wrapper}, echo), tc.want)
				check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{tc.outcome})
				check.Equal(t, "state", ln.Status().State, tc.state)
			})
		})
	}
}

func TestClosingTheListenerEndsAWrappersWait(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake(nil)
		ln := tcp.NewListener(inner, tries(3))
		time.AfterFunc(ms, func() { ln.Close() })
		check.ErrorIs(t, tcp.Serve(t.Context(), &faulty{ln, []error{errShort}}, func(context.Context, net.Conn) {}), net.ErrClosed)
		check.Equal(t, "returned at", time.Since(inner.start), ms)
	})
}

var errNotListed = errors.New("not on the list")

func TestPeersThatAWrapperTurnsAwayDoNotEndServe(t *testing.T) {
	for name, err := range map[string]error{
		"its own error":           errNotListed,
		"a preamble cut short":    io.ErrUnexpectedEOF,
		"a preamble's deadline":   &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded},
		"a closed connection":     &net.OpError{Op: "close", Err: net.ErrClosed},
		"an option on a dead one": &net.OpError{Op: "set", Err: os.NewSyscallError("setsockopt", syscall.EINVAL)},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				const backlog = 4096
				inner := newFake(slices.Repeat([]error{err}, backlog)...)
				stop := serve(t, inner, echo, tcp.WithGracePeriod(0))
				checkEchoes(t, inner.dial())
				check.Equal(t, "the wait behind a full backlog", time.Since(inner.start), 320*ms)
				stop()
			})
		})
	}
}

func TestAFloodOfRefusedPeersDoesNotEndServe(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		const peers = 15_000
		inner := newFake()
		inner.conns = make(chan net.Conn, peers)
		stop := serve(t, &faulty{inner, slices.Repeat([]error{errNotListed}, peers)}, echo, tcp.WithGracePeriod(0))
		for range peers {
			inner.dial()
			time.Sleep(time.Second / 7000)
		}
		checkEchoes(t, inner.dial())
		stop()
	})
}

func TestAWrapperThatHasClosedEndsAccept(t *testing.T) {
	errClosed := errors.New("the multiplexer has closed")
	for name, wrap := range map[string]func(net.Listener) net.Listener{
		"directly":         func(ln net.Listener) net.Listener { return ln },
		"failing slowly":   func(ln net.Listener) net.Listener { return hooked{ln, func() { time.Sleep(50 * time.Microsecond) }} },
		"beneath a second": func(ln net.Listener) net.Listener { return tcp.NewListener(ln) },
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				inner := newFake().failWith(errClosed)
				ln, rec := recorded(wrap(inner))
				var callers []<-chan error
				for range 8 {
					callers = append(callers, inBackground(func() error { return acceptOnce(ln) }))
				}
				for _, done := range callers {
					check.Equal(t, "is the wrapper's very error", <-done == errClosed, true) //nolint:errorlint // as cmux's users compare it
				}
				if took, spans := time.Since(inner.start), len(rec.Attempts()); took > 2*time.Second || spans > 100 {
					t.Errorf("took %v and %d spans", took, spans)
				}
				check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{"permanent"})
			})
		})
	}
}
