package tcp_test

import (
	"context"
	"net"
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
