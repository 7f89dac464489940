package tcp

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// Listener is a net.Listener whose Accept backs off and retries. It is safe for
// concurrent use, and no goroutine of its own outlasts an Accept.
// Make one with [NewListener].
type Listener struct {
	inner net.Listener
	settings

	// acceptLock is full for the length of an Accept, so that concurrent callers
	// share one backoff. It is a channel so that Close can end a wait for it.
	acceptLock chan struct{}
	backoff    backoffState
	gaveUp     atomic.Pointer[GaveUpError] // the latest
	final      atomic.Pointer[error]       // the latest error with which Accept stopped retrying

	// If this Listener is wrapped, as by TLS, Serve puts a second one around the
	// wrapper; see newOuter. These fields link the two.
	outer   atomic.Pointer[Listener]
	wrapped *Listener

	markClosed      func() // closes closed, once
	closed          chan struct{}
	connClosed      chan struct{} // Serve closed a connection, which freed a descriptor
	deadlineChanged chan struct{}

	mu       sync.Mutex
	deadline time.Time
	status   telemetry.Status
}

// NewListener wraps ln. Connections come back exactly as ln returns them.
func NewListener(ln net.Listener, opts ...Option) *Listener {
	l := &Listener{
		inner:           ln,
		settings:        defaults().with(opts),
		acceptLock:      make(chan struct{}, 1),
		closed:          make(chan struct{}),
		connClosed:      make(chan struct{}, 1),
		deadlineChanged: make(chan struct{}, 1),
		status:          telemetry.Status{State: telemetry.StateHealthy},
	}
	l.markClosed = sync.OnceFunc(func() { close(l.closed) })
	if addr := ln.Addr(); addr != nil {
		l.source.Attributes = record.Server(addr.String())
	}
	return l
}

// Accept returns the next connection, retrying as each error's [Class] says.
//
// When the policy's tries fail in a row it returns a [*GaveUpError], to every
// caller that is waiting. The listener stays open, and a later Accept starts
// again from the policy's first delay.
func (l *Listener) Accept() (net.Conn, error) {
	earlier := l.gaveUp.Load()
	if !trySend(l.acceptLock) { // a free lock is taken even after Close
		select {
		case l.acceptLock <- struct{}{}:
		case <-l.closed:
			return nil, l.opError(net.ErrClosed)
		}
	}
	defer func() { <-l.acceptLock }()
	if latest := l.gaveUp.Load(); latest != earlier {
		return nil, latest
	}
	// If the call span is still open on return, a Close or a deadline
	// interrupted the retries, which is no error.
	defer l.backoff.endCall(telemetry.OutcomeCanceled, nil)
	for {
		began, err := l.wait()
		if err != nil {
			return nil, err
		}
		select {
		case <-l.connClosed: // this attempt can use any descriptor freed so far
		default:
		}
		conn, err := l.attempt(began)
		switch {
		case err == nil:
			l.succeeded(began)
			return conn, nil
		case errors.Is(err, net.ErrClosed) && !fromConnection(err):
			l.markClosed()
			return nil, err
		case l.isClosed(): // err may be a Shortage error from just before Close, which would look temporary
			return nil, l.opError(net.ErrClosed)
		case errors.Is(err, os.ErrDeadlineExceeded) && !fromConnection(err), l.handledByWrapped(err):
			return nil, err
		}
		if err := l.failed(err, began); err != nil {
			return nil, err
		}
	}
}

// wait returns when the next attempt may begin, and what time that is. To keep
// the clock off the healthy path, it returns the zero time there.
func (l *Listener) wait() (time.Time, error) {
	if !l.backoff.active() {
		return time.Time{}, nil
	}
	for {
		l.mu.Lock()
		deadline := l.deadline
		l.mu.Unlock()

		now, until := time.Now(), l.backoff.resume
		switch {
		case l.isClosed():
			return now, l.opError(net.ErrClosed)
		case !deadline.IsZero() && !now.Before(deadline):
			return now, l.opError(os.ErrDeadlineExceeded)
		case !now.Before(until):
			return now, nil
		case !deadline.IsZero() && deadline.Before(until):
			until = deadline
		}
		select {
		case <-l.connClosed:
			return time.Now(), nil
		case <-time.After(until.Sub(now)):
		case <-l.deadlineChanged:
		case <-l.closed:
		}
	}
}

// Close closes the wrapped listener, and ends a wait at once.
func (l *Listener) Close() error {
	l.markClosed()
	return l.inner.Close()
}

// Addr returns the wrapped listener's address.
func (l *Listener) Addr() net.Addr { return l.inner.Addr() }

// SetDeadline sets the wrapped listener's deadline, and makes it end a wait
// too. The count of failures and the rest of the wait carry over to the next
// Accept. If the wrapped listener has no deadlines, the error matches
// [errors.ErrUnsupported].
func (l *Listener) SetDeadline(t time.Time) error {
	inner, ok := l.inner.(interface{ SetDeadline(time.Time) error })
	if !ok {
		return fmt.Errorf("setting a deadline on a %T: %w", l.inner, errors.ErrUnsupported)
	}
	if err := inner.SetDeadline(t); err != nil {
		return err
	}
	l.mu.Lock()
	l.deadline = t
	l.mu.Unlock()
	trySend(l.deadlineChanged)
	return nil
}

// Status implements [telemetry.Reporter]. A listener is failing until it accepts
// a connection, or has waited half a second for one without an error. One that
// gave up says so even after it is closed.
func (l *Listener) Status() telemetry.Status {
	status := l.ownStatus()
	if outer := l.outer.Load(); outer != nil && !failing(status) {
		if other := outer.ownStatus(); failing(other) || other.Since.After(status.Since) {
			return other
		}
	}
	return status
}

func failing(s telemetry.Status) bool {
	return s.State == telemetry.StateFailing || s.State == telemetry.StateGaveUp
}

func (l *Listener) ownStatus() telemetry.Status {
	l.mu.Lock()
	status := l.status
	l.mu.Unlock()

	status.Name, status.Component = l.source.Name, telemetry.ComponentListener
	status.MaxFailures, _ = l.policy.MaxAttempts()
	if l.isClosed() && status.State != telemetry.StateGaveUp {
		status.State = telemetry.StateStopped
	}
	if status.State == telemetry.StateFailing && time.Now().Before(status.NextTry) {
		status.WaitSource = telemetry.WaitCurve
	} else {
		status.NextTry = time.Time{}
	}
	return status
}

// setStatus stores what Status returns. err is nil if the listener is healthy.
func (l *Listener) setStatus(state telemetry.State, err error) {
	status := telemetry.Status{State: state, Failures: l.backoff.failures, NextTry: l.backoff.resume}
	if err != nil {
		status.LastError, status.LastErrorType = record.Message(err), record.ErrorType(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	status.Since = l.status.Since
	if (state == telemetry.StateHealthy) != (l.status.State == telemetry.StateHealthy) {
		status.Since = time.Now()
	}
	l.status = status
}

func (l *Listener) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

// trySend sends on c unless that would block, and reports whether it did.
func trySend(c chan<- struct{}) bool {
	select {
	case c <- struct{}{}:
		return true
	default:
		return false
	}
}

// opError wraps err as package net would have.
func (l *Listener) opError(err error) error {
	e := &net.OpError{Op: "accept", Addr: l.Addr(), Err: err}
	if e.Addr != nil {
		e.Net = e.Addr.Network()
	}
	return e
}
