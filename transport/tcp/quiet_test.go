package tcp_test

import (
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/tcp"
)

// polled fails as its script says. For a nil there, it waits that long for a
// client and then times out.
type polled struct {
	*fake
	patience time.Duration
}

func (l polled) Accept() (net.Conn, error) {
	if _, err := l.fake.Accept(); err != nil {
		return nil, err
	}
	time.Sleep(l.patience)
	return nil, os.ErrDeadlineExceeded
}

func TestAShortageEndsWithNoClientWaiting(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake(errShort, errShort)
		ln, rec := recorded(inner, tries(3))
		done := inBackground(func() error { return acceptOnce(ln) })
		time.Sleep(529 * ms)
		check.Equal(t, "state just before", ln.Status().State, telemetry.StateFailing)
		time.Sleep(2 * ms)
		status := ln.Status()
		check.Equal(t, "status", []any{status.State, status.Failures, status.LastError}, []any{telemetry.StateHealthy, 0, ""})
		check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{"recovered"})

		inner.dial()
		check.NoError(t, <-done)
		check.Equal(t, "spans after a client", len(rec.Started()), 4)
	})
}

func TestAQuietPeriodAddsUpInALoopThatPolls(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ln := tcp.NewListener(polled{newFake(errShort, nil, nil, nil), 200 * ms}, tries(2))
		for _, want := range []telemetry.State{telemetry.StateFailing, telemetry.StateFailing, telemetry.StateHealthy} {
			check.ErrorIs(t, acceptOnce(ln), os.ErrDeadlineExceeded)
			check.Equal(t, "state", ln.Status().State, want)
		}
	})
}

// slow takes a while over each step of its script.
type slow struct {
	*fake
	delay time.Duration
}

func (l slow) Accept() (net.Conn, error) {
	time.Sleep(l.delay)
	return l.fake.Accept()
}

func TestOnlyALongQuietOrAConnectionResetsTheCount(t *testing.T) {
	for name, tc := range map[string]struct {
		delay  time.Duration
		script []error
		want   error
	}{
		"a short quiet": {9 * time.Second, []error{errShort, errShort, nil, nil}, tcp.ErrGaveUp},
		"a long quiet":  {11 * time.Second, []error{errShort, errShort, nil, nil}, nil},
		"a connection":  {time.Second, []error{errShort, nil, errShort, nil}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				ln := tcp.NewListener(slow{newFake(tc.script...), tc.delay}, tries(2))
				check.ErrorIs(t, errors.Join(acceptOnce(ln), acceptOnce(ln)), tc.want)
			})
		})
	}
}
