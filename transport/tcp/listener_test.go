package tcp_test

import (
	"errors"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/tcp"
)

func TestShortageFollowsTheCurveAndSuccessResetsIt(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake(errShort, errShort, errShort, errShort, nil, errShort, nil)
		ln, rec := recorded(inner, tries(5), tcp.WithName("front"))
		check.NoError(t, acceptOnce(ln))
		check.NoError(t, acceptOnce(ln))

		check.Equal(t, "accepts", inner.acceptedAt(), []time.Duration{0, 10 * ms, 30 * ms, 70 * ms, 110 * ms, 110 * ms, 120 * ms})
		attempts, calls := rec.Attempts(), rec.Calls()
		check.Equal(t, "waits", attempts.Durations(telemetry.WaitKey), []time.Duration{10 * ms, 20 * ms, 40 * ms, 40 * ms, 10 * ms})
		check.Equal(t, "numbers", attempts.Strings(telemetry.AttemptKey), []string{"1", "2", "3", "4", "5", "1", "2"})
		check.Equal(t, "remaining", attempts.Strings(telemetry.RemainingKey), []string{"4", "3", "2", "1", "5", "4", "5"})
		check.Equal(t, "outcomes", calls.Strings(telemetry.OutcomeKey), []string{"recovered", "recovered"})
		check.Equal(t, "components", calls.Strings(telemetry.ComponentKey), []string{"listener", "listener"})
		check.Equal(t, "ports", calls.Strings(semconv.ServerPortKey), []string{"7", "7"})
		check.Equal(t, "name", calls[0].Name(), "front")
		check.Equal(t, "status", calls[0].Status().Code, codes.Unset)
		check.Equal(t, "call has a parent", calls[1].Parent().IsValid(), false)
		check.Equal(t, "attempt's parent", attempts[0].Parent().SpanID(), calls[0].SpanContext().SpanID())
		check.Equal(t, "failures counted", rec.Metric(t, "holdfast.retry.attempts", semconv.ErrorTypeKey.String("too_many_open_files")), 5)
	})
}

func TestGivingUp(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		last := acceptError(syscall.ENFILE)
		inner := newFake(errShort, errShort, last, errShort, nil)
		ln, rec := recorded(inner, tries(3))
		err := acceptOnce(ln)

		check.ErrorIs(t, err, tcp.ErrGaveUp, last)
		check.ErrorHas(t, err, "failure 3 in a row", last.Error())
		if gaveUp, ok := errors.AsType[*tcp.GaveUpError](err); !ok || gaveUp.Failures != 3 {
			t.Errorf("error %#v does not carry the count", err)
		}
		//nolint:staticcheck // deprecated, but accept loops still ask
		if e, _ := errors.AsType[net.Error](err); e.Temporary() || e.Timeout() {
			t.Error("the error looks temporary")
		}
		check.Equal(t, "remaining", rec.Attempts().Strings(telemetry.RemainingKey), []string{"2", "1", "0"})
		check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{"exhausted"})
		check.Equal(t, "status", rec.Calls()[0].Status().Code, codes.Error)

		check.NoError(t, acceptOnce(ln))
		check.Equal(t, "accepts", inner.acceptedAt(), []time.Duration{0, 10 * ms, 30 * ms, 30 * ms, 40 * ms})
		check.Equal(t, "state after a fresh start", ln.Status().State, telemetry.StateHealthy)
	})
}

func TestDefaultRidesOutTwoMinutes(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake().failWith(errShort)
		check.ErrorIs(t, acceptOnce(tcp.NewListener(inner)), tcp.ErrGaveUp)
		at := inner.acceptedAt()
		check.Equal(t, "first wait", at[1], 5*ms)
		check.Equal(t, "last wait", at[len(at)-1]-at[len(at)-2], time.Second)
		check.Equal(t, "in all", at[len(at)-1].Round(time.Second), 2*time.Minute)
	})
}

func TestForeverNeverGivesUp(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake(append(slices.Repeat([]error{errShort}, 1000), nil)...)
		ln, rec := recorded(inner, tcp.WithPolicy(resilience.Forever()))
		check.NoError(t, acceptOnce(ln))
		check.Equal(t, "attempts", len(rec.Attempts()), 1001)
		check.Equal(t, "attempts with a distance", len(rec.With(telemetry.RemainingKey)), 0)
	})
}

func TestConcurrentCallersShareOneRun(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake().failWith(errShort)
		ln, rec := recorded(inner, tries(3))
		var callers []<-chan error
		for range 8 {
			callers = append(callers, inBackground(func() error { return acceptOnce(ln) }))
		}
		for _, done := range callers {
			check.ErrorIs(t, <-done, tcp.ErrGaveUp)
		}
		check.Equal(t, "accepts", inner.acceptedAt(), []time.Duration{0, 10 * ms, 30 * ms})
		check.Equal(t, "calls", len(rec.Calls()), 1)
	})
}

func TestConnectionErrorsAreFree(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake(errAborted, errAborted, errShort, errAborted, errAborted, nil)
		ln, rec := recorded(inner, tries(2))
		check.NoError(t, acceptOnce(ln))
		check.Equal(t, "accepts", inner.acceptedAt(), []time.Duration{0, 0, 0, 10 * ms, 10 * ms, 10 * ms})
		check.Equal(t, "remaining", rec.Attempts().Strings(telemetry.RemainingKey), []string{"2", "2", "1", "1", "1", "2"})
	})
}

func TestConnectionErrorsDoNotResetTheCount(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ln := tcp.NewListener(newFake(errShort, errAborted, errShort, nil), tries(2))
		check.ErrorIs(t, acceptOnce(ln), tcp.ErrGaveUp)
	})
}

func TestEndlessConnectionErrorsDoNotSpin(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake().failWith(errAborted)
		ln := tcp.NewListener(inner, tries(1))
		done := inBackground(func() error { return acceptOnce(ln) })
		time.Sleep(115 * ms)
		ln.Close()
		check.ErrorIs(t, <-done, net.ErrClosed)
		check.Equal(t, "accepts", len(inner.acceptedAt()), 5*16)
		check.Equal(t, "times", slices.Compact(inner.acceptedAt()), []time.Duration{0, 10 * ms, 30 * ms, 70 * ms, 110 * ms})
	})
}

func TestFatalErrorComesBackAsItIs(t *testing.T) {
	broken := acceptError(syscall.EBADF)
	inner := newFake(broken, nil)
	ln, rec := recorded(inner)
	if err := acceptOnce(ln); err != broken { //nolint:errorlint // the very same error
		t.Errorf("got %v, want %v", err, broken)
	}
	check.Equal(t, "accepts", len(inner.acceptedAt()), 1)
	check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{"permanent"})
}

func TestCloseEndsARunWithoutAnError(t *testing.T) {
	for name, after := range map[string]time.Duration{"during the wait": 5 * ms, "during the next accept": 15 * ms} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				inner := newFake(errShort)
				ln, rec := recorded(inner, tries(5))
				done := inBackground(func() error { return acceptOnce(ln) })
				queued := inBackground(func() error { return acceptOnce(ln) })
				time.Sleep(after)
				check.NoError(t, ln.Close())

				check.ErrorIs(t, <-done, net.ErrClosed)
				check.ErrorIs(t, <-queued, net.ErrClosed)
				check.Equal(t, "returned at", time.Since(inner.start), after)
				check.Equal(t, "attempts", len(rec.Attempts()), 1)
				check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{"canceled"})
				check.Equal(t, "status", rec.Calls()[0].Status().Code, codes.Unset)
				check.Equal(t, "spans left open", len(rec.Started())-len(rec.Ended()), 0)
			})
		})
	}
}

func TestCloseOutranksAFailure(t *testing.T) {
	inner := &hooked{Listener: newFake(errShort)}
	ln, rec := recorded(inner)
	inner.before = func() { ln.Close() }
	check.ErrorIs(t, acceptOnce(ln), net.ErrClosed)
	check.Equal(t, "spans", len(rec.Started()), 0)
}

func TestCloseAndDeadlineOnARealListener(t *testing.T) {
	past := time.Unix(1, 0)
	for name, tc := range map[string]struct {
		interrupt func(inner *net.TCPListener, ln *tcp.Listener) error
		want      error
		state     telemetry.State
	}{
		"closed":         {func(_ *net.TCPListener, ln *tcp.Listener) error { return ln.Close() }, net.ErrClosed, telemetry.StateStopped},
		"inner closed":   {func(inner *net.TCPListener, _ *tcp.Listener) error { return inner.Close() }, net.ErrClosed, telemetry.StateStopped},
		"deadline":       {func(_ *net.TCPListener, ln *tcp.Listener) error { return ln.SetDeadline(past) }, os.ErrDeadlineExceeded, telemetry.StateHealthy},
		"inner deadline": {func(inner *net.TCPListener, _ *tcp.Listener) error { return inner.SetDeadline(past) }, os.ErrDeadlineExceeded, telemetry.StateHealthy},
	} {
		t.Run(name, func(t *testing.T) {
			inner := loopback(t).(*net.TCPListener)
			ln, rec := recorded(inner, tcp.WithClassifier(func(error) tcp.Class { return tcp.Shortage }))
			done := inBackground(func() error { return acceptOnce(ln) })
			check.NoError(t, tc.interrupt(inner, ln))
			check.ErrorIs(t, <-done, tc.want)
			check.Equal(t, "spans", len(rec.Started()), 0)
			check.Equal(t, "state", ln.Status().State, tc.state)
		})
	}
}

func TestDeadlineEndsAWaitButNotTheCount(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake().failWith(errShort)
		ln, rec := recorded(inner, tries(3))
		done := inBackground(func() error { return acceptOnce(ln) })
		synctest.Wait()
		check.NoError(t, ln.SetDeadline(time.Now().Add(4*ms)))
		err := <-done
		check.Equal(t, "returned at", time.Since(inner.start), 4*ms)
		check.Equal(t, "is a timeout", os.IsTimeout(err), true)
		check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{"canceled"})
		check.Equal(t, "status", rec.Calls()[0].Status().Code, codes.Unset)

		// A loop that polls with short deadlines keeps to the same schedule.
		for errors.Is(err, os.ErrDeadlineExceeded) {
			check.NoError(t, ln.SetDeadline(time.Now().Add(4*ms)))
			err = acceptOnce(ln)
		}
		check.ErrorIs(t, err, tcp.ErrGaveUp)
		check.Equal(t, "accepts", inner.acceptedAt(), []time.Duration{0, 10 * ms, 30 * ms})
	})
}

func TestDeadlineOnAListenerWithoutThem(t *testing.T) {
	ln := tcp.NewListener(struct{ net.Listener }{newFake()})
	check.ErrorIs(t, ln.SetDeadline(time.Now()), errors.ErrUnsupported)
}

func TestStatus(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake(errAborted, nil, errShort, errShort, nil).failWith(errShort)
		ln := tcp.NewListener(inner, tries(3))
		healthy := telemetry.Status{Name: "tcp.accept", Component: telemetry.ComponentListener, State: telemetry.StateHealthy, MaxFailures: 3}
		check.NoError(t, acceptOnce(ln))
		check.Equal(t, "after one client's error", ln.Status(), healthy)

		done := inBackground(func() error { return acceptOnce(ln) })
		time.Sleep(15 * ms)
		want := healthy
		want.State, want.Since, want.Failures, want.LastError = telemetry.StateFailing, inner.start, 2, errShort.Error()
		want.LastErrorType, want.NextTry, want.WaitSource = "too_many_open_files", inner.start.Add(30*ms), telemetry.WaitCurve
		check.Equal(t, "waiting", ln.Status(), want)

		check.NoError(t, <-done)
		healthy.Since = time.Now()
		check.Equal(t, "recovered", ln.Status(), healthy)

		check.ErrorIs(t, acceptOnce(ln), tcp.ErrGaveUp)
		ln.Close()
		want = healthy
		want.State, want.Failures, want.LastError, want.LastErrorType = telemetry.StateGaveUp, 3, errShort.Error(), "too_many_open_files"
		check.Equal(t, "given up and closed", ln.Status(), want)
	})
}

func TestConnectionsComeBackUnwrapped(t *testing.T) {
	ln, rec := recorded(loopback(t))
	dial(t, ln)
	conn, err := ln.Accept()
	check.NoError(t, err)
	defer conn.Close()
	if _, ok := conn.(*net.TCPConn); !ok {
		t.Errorf("got a %T", conn)
	}
	check.Equal(t, "spans", len(rec.Started()), 0)
}

// instant accepts the same connection for ever, after one failure.
type instant struct {
	*fake
	conn   net.Conn
	failed bool
}

func (l *instant) Accept() (net.Conn, error) {
	if !l.failed {
		l.failed = true
		return nil, errAborted
	}
	return l.conn, nil
}

func TestHealthyAcceptDoesNotAllocate(t *testing.T) {
	ln := tcp.NewListener(&instant{fake: newFake(), conn: new(net.TCPConn)}, tcp.WithTracerProvider(spantest.New().TracerProvider))
	allocs := testing.AllocsPerRun(1000, func() { // its warm-up run takes the failure
		if _, err := ln.Accept(); err != nil {
			t.Fatal(err)
		}
	})
	check.Equal(t, "allocations", allocs, 0)
}
