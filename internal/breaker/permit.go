package breaker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/circuit"
)

// A Permit allows one call through a breaker.
type Permit struct {
	call   *call
	ctx    context.Context
	ticket circuit.Ticket
}

// Report counts the call's result. The zero Permit counts nothing.
func (p Permit) Report(err error) {
	switch {
	case p.call == nil:
	case err == nil:
		if p.call.breaker.closed.Load()&cleanBit == 0 {
			p.report(nil, true)
		}
	case Inconclusive(p.ctx, err):
		p.report(err, false)
	case p.call.breaker.config.IsFailure == nil || p.call.breaker.config.IsFailure(err):
		p.report(err, true)
	default:
		p.report(nil, true)
	}
}

// ReportPanic counts a failure, whatever the context and IsFailure say.
func (p Permit) ReportPanic() { p.report(ErrPanicked, true) }

// WithContext returns p with ctx as the call's context. A transition that the
// report causes is linked to the span in it.
func (p Permit) WithContext(ctx context.Context) Permit {
	p.ctx = ctx
	return p
}

// Inconclusive reports whether err shows nothing about the dependency.
func Inconclusive(ctx context.Context, err error) bool {
	return errors.Is(cmp.Or(ctx.Err(), err), context.Canceled) || errors.Is(err, circuit.ErrInconclusive)
}

// Pause says that the call is waiting for something other than the dependency,
// until Resume. Meanwhile it cannot become slow, and as a probe it keeps out no
// other call. Pauses may overlap, except those of a probe.
func (p Permit) Pause() { p.setPaused(true) }

// Resume ends a pause, and starts the call's limits afresh.
func (p Permit) Resume() { p.setPaused(false) }

// setPaused leaves any transition to the next call or result, since it may run on
// a goroutine of net/http's, which is no place for the user's callback.
func (p Permit) setPaused(paused bool) {
	if p.call == nil || p.call.breaker.closed.Load() != 0 {
		return
	}
	b := p.call.breaker
	b.lock()
	defer b.mu.Unlock()
	b.machine.SetPaused(p.ticket, paused, time.Now())
	if paused {
		b.slow.pause(p.call)
	} else {
		b.slow.resume(p.call)
	}
}

// Release is for a call whose response began successfully and is still arriving.
// It pauses the call, and returns the permit with which to report the final result.
// If p is the probe, other calls need not wait for that result.
func (p Permit) Release() Permit {
	b := p.call.breaker
	if b.closed.Load() != 0 {
		return p
	}
	cause := trace.SpanContextFromContext(p.ctx)
	b.lock()
	now := time.Now()
	ticket, closed := b.machine.Release(p.ticket, now)
	p.ticket, p.call.ticket = ticket, ticket
	b.slow.pause(p.call)
	if closed {
		b.setLastErr(nil, now)
	}
	b.unlockAndNotify(cause)
	return p
}

// report passes the result to the state machine. If counts is false it is
// neither a success nor a failure, and only frees the place of a probe.
func (p Permit) report(err error, counts bool) {
	if p.call == nil {
		return
	}
	b := p.call.breaker
	result := circuit.Unknown
	if counts && err == nil {
		result = circuit.Success
	} else if counts {
		result = circuit.Failure
	}
	cause := trace.SpanContextFromContext(p.ctx)
	b.lock()
	now := time.Now()
	if b.slow.finish(p.call) && b.machine.Report(p.ticket, result, now) && counts {
		_, closed := b.machine.Closed()
		if err == nil && !closed {
			err = errFailureRate // this success completed a window with too many failures
		}
		b.setLastErr(err, now)
	}
	b.unlockAndNotify(cause)
}
