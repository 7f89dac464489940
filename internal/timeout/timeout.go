// Package timeout limits the time that one attempt may take.
package timeout

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// Limit is the longest that an attempt may take. Zero or less is no limit.
type Limit time.Duration

// Run calls op with the limit as its deadline, which op can pass on to a server
// or share out between addresses. If op fails once the limit has passed, the
// error is an [*Error]. An earlier deadline of ctx is reported as op returns it.
func (l Limit) Run(ctx context.Context, op func(context.Context) error) error {
	if l <= 0 {
		return op(ctx)
	}
	deadline := time.Now().Add(time.Duration(l))
	if outer, ok := ctx.Deadline(); ok && !outer.After(deadline) {
		return op(ctx)
	}
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := op(limited)
	// The clock decides, because a socket or a server can notice the deadline
	// before the context's own timer fires.
	if err != nil && !time.Now().Before(deadline) {
		return &Error{limit: l, Err: err}
	}
	return err
}

// Start is for an attempt whose context must outlive the limit, which a deadline
// cannot. The context is canceled when the limit passes, unless the timer is
// stopped first. The limit must be positive.
func (l Limit) Start(ctx context.Context) (context.Context, *Timer) {
	limited, cancel := context.WithCancelCause(ctx)
	t := &Timer{limit: l, cancel: cancel}
	t.timer = time.AfterFunc(time.Duration(l), func() { cancel(&Error{limit: l}) })
	return limited, t
}

// Timer times one attempt. It is safe for concurrent use.
type Timer struct {
	limit  Limit
	cancel context.CancelCauseFunc

	mu    sync.Mutex // so that Stop does not mistake a restart for an expiry
	timer *time.Timer
}

// Restart gives the attempt its whole limit again, unless t is nil, has expired or
// is stopped.
func (t *Timer) Restart() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer.Stop() {
		t.timer.Reset(time.Duration(t.limit))
	}
}

// Stop returns an [*Error] if the limit has passed. Call it once.
func (t *Timer) Stop() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer.Stop() {
		return nil
	}
	return &Error{limit: t.limit}
}

// Release cancels the context, once it is no longer needed.
func (t *Timer) Release() { t.cancel(nil) }

// Caused reports whether a timeout ended a call that failed with err, for the
// Timeout method of an error that wraps err. A call that was canceled after an
// attempt had timed out is no timeout.
func Caused(err error) bool {
	cause, ok := errors.AsType[net.Error](err)
	return ok && cause.Timeout() && !errors.Is(err, context.Canceled)
}

// Error is the failure of an attempt that passed its limit. It is a net.Error,
// and matches context.DeadlineExceeded.
type Error struct {
	limit Limit
	// Err is what the attempt returned, or nil if that only echoes its cancellation.
	Err error
}

func (e *Error) Error() string {
	text := "attempt timed out after " + time.Duration(e.limit).String()
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

// Is reports whether target is context.DeadlineExceeded.
func (e *Error) Is(target error) bool { return target == context.DeadlineExceeded }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// Timeout returns true.
func (e *Error) Timeout() bool { return true }

// Temporary returns true.
func (e *Error) Temporary() bool { return true }
