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
	breaker *Breaker
	ctx     context.Context
	ticket  circuit.Ticket
}

// Report counts the call's result. The zero Permit counts nothing.
func (p Permit) Report(err error) {
	switch {
	case p.breaker == nil:
	case err == nil:
		if p.breaker.closed.Load()&cleanBit == 0 {
			p.report(nil, true)
		}
	case Inconclusive(p.ctx, err):
		p.report(err, false)
	case p.breaker.config.IsFailure == nil || p.breaker.config.IsFailure(err):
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
	canceled := errors.Is(cmp.Or(ctx.Err(), err), context.Canceled)
	return canceled && !errors.Is(err, circuit.ErrStalled) || errors.Is(err, circuit.ErrInconclusive)
}

// Release is for a call whose response began successfully and is still arriving.
// It returns the permit with which to report the final result. If p is the probe,
// other calls need not wait for that result.
func (p Permit) Release() Permit {
	b := p.breaker
	if b.closed.Load() != 0 {
		return p
	}
	cause := trace.SpanContextFromContext(p.ctx)
	b.lock()
	now := time.Now()
	ticket, closed := b.machine.Release(p.ticket, now)
	p.ticket = ticket
	if closed {
		b.setLastErr(nil, now)
	}
	b.unlockAndNotify(cause)
	return p
}

// report passes the result to the state machine. If counts is false it is
// neither a success nor a failure, and only frees the place of a probe.
func (p Permit) report(err error, counts bool) {
	b := p.breaker
	if b == nil {
		return
	}
	result := circuit.Unknown
	if counts && err == nil {
		result = circuit.Success
	} else if counts {
		result = circuit.Failure
	}
	cause := trace.SpanContextFromContext(p.ctx)
	b.lock()
	now := time.Now()
	if b.machine.Report(p.ticket, result, now) && counts {
		_, closed := b.machine.Closed()
		if err == nil && !closed {
			err = errFailureRate // this success completed a window with too many failures
		}
		b.setLastErr(err, now)
	}
	b.unlockAndNotify(cause)
}
