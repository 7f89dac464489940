package tcp

import (
	"errors"
	"fmt"
	"net"
	"slices"
)

// ErrGaveUp is matched by the error of a listener whose attempts ran out.
var ErrGaveUp = errors.New("gave up accepting")

// GaveUpError is the error of a listener whose attempts ran out. It matches
// both [ErrGaveUp] and the last failure.
type GaveUpError struct {
	// Failures is the number of failures in a row.
	Failures int
	// Err is the last of them.
	Err error
}

func (e *GaveUpError) Error() string {
	return fmt.Sprintf("%v at failure %d in a row: %v", ErrGaveUp, e.Failures, e.Err)
}

// Is reports whether target is [ErrGaveUp].
func (e *GaveUpError) Is(target error) bool { return target == ErrGaveUp }

// Unwrap returns the last failure.
func (e *GaveUpError) Unwrap() error { return e.Err }

// Temporary returns false. With Timeout it makes the error a net.Error, so a
// loop that searches the chain for one finds this, and not the cause, whose
// Temporary may return true.
func (e *GaveUpError) Temporary() bool { return false }

// Timeout returns false.
func (e *GaveUpError) Timeout() bool { return false }

// Class says what a listener does about an error from Accept.
type Class int

const (
	// Fatal errors are returned as they are.
	Fatal Class = iota
	// Shortage errors are retried with the policy's backoff, and count toward
	// giving up.
	Shortage
	// PerConnection errors concern only the connection that was being
	// accepted. They are retried at once and never count toward giving up.
	// So that an endless run cannot spin, every 16th is followed by the
	// policy's next delay.
	PerConnection
	// Unknown errors may mean that a wrapper has turned one peer away, or that it
	// has closed. They are retried at once, with a wait of 10 ms after every 128th.
	// A closed wrapper fails without waiting for a peer, so the error is returned
	// as it is when 8,192 in a row have taken the wrapped Accept under 500 ms.
	Unknown
)

// Classify is the default classification. A lack of descriptors, buffers or
// memory is a [Shortage], and a network error pending on the new socket is
// [PerConnection], however they are wrapped. A listening socket that is broken, as
// EBADF, EINVAL and ENOTSOCK say, is [Fatal]. All else is [Unknown].
//
// The shortages are EMFILE, ENFILE, ENOBUFS and ENOMEM; ENOSR on Linux; and
// WSAEMFILE, WSAENOBUFS and the out-of-memory codes on Windows. The errors of one
// connection are that it was aborted, reset, timed out or unreachable, and on
// Linux also the other pending errors of accept(2) and a firewall's EPERM. An
// error's Temporary method plays no part.
func Classify(err error) Class {
	matches := func(target error) bool { return errors.Is(err, target) }
	switch {
	case matches(ErrGaveUp): // a wrapped Listener has already used up its tries
		return Fatal
	case slices.ContainsFunc(shortages, matches):
		return Shortage
	case slices.ContainsFunc(connectionErrors, matches):
		return PerConnection
	case slices.ContainsFunc(listenerErrors, matches) && !fromConnection(err):
		return Fatal
	default:
		return Unknown
	}
}

// fromConnection reports whether err came from using an accepted connection, as it
// does when a wrapper reads a preamble. Then even a deadline or a closed socket is
// that connection's, and not the listener's.
func fromConnection(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && slices.Contains([]string{"read", "write", "set", "close"}, op.Op)
}
