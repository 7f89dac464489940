// Package guard holds what the server guards of packages web and rpc share. A
// breaker leaves its call in the request's context. There the guards inside it
// find it, so that neither their refusals nor their waits count against it.
package guard

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// DefaultHint is the wait to ask of a client when a guard cannot tell when it will
// have room, as with a full bulkhead or a running probe.
const DefaultHint = time.Second

// ErrPanicked is the failure of a handler that did not return.
var ErrPanicked = record.Typed("panic", errors.New("the handler panicked or exited its goroutine"))

// Circuit admits a server's requests through a breaker.
type Circuit struct{ core *breaker.Breaker }

// NewCircuit returns a Circuit for b, which must not be nil.
func NewCircuit(b *resilience.Breaker) Circuit {
	var s option.Settings
	resilience.WithBreaker(b)(&s) // the only way to b's core from outside its package
	return Circuit{s.Breaker}
}

type callKey struct{}

// Admit returns the request's call and a context that holds it, or a nil call if
// the breaker refuses. A request whose context has already ended passes a closed
// breaker uncounted, and is never a probe.
func (c Circuit) Admit(ctx context.Context) (context.Context, *Call) {
	permit, err := c.core.Allow(ctx)
	if err != nil && (errors.Is(err, breaker.ErrOpen) || !c.closed()) {
		return ctx, nil
	}
	call := &Call{permit: permit, outer: innermost(ctx), began: time.Now()}
	return context.WithValue(ctx, callKey{}, call), call
}

// ReportLate counts the failure of a request that has already had a result. Only
// a closed breaker is told, since a half-open one would take it for its probe.
func (c Circuit) ReportLate(ctx context.Context, failure error) {
	if !c.closed() {
		return
	}
	if permit, err := c.core.Allow(ctx); err == nil {
		permit.Report(failure)
	}
}

func (c Circuit) closed() bool {
	state, _ := c.core.Peek()
	return state == circuit.Closed
}

func innermost(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

// Refuse records that a guard has turned away the request of ctx, which then
// counts neither way for any breaker that had admitted it.
func Refuse(ctx context.Context, by telemetry.Component) {
	record.Refused(ctx, by)
	for call := innermost(ctx); call != nil; call = call.outer {
		call.Report(circuit.ErrInconclusive)
	}
}

// Acquire takes a place in b, and pauses the request's calls while it waits.
func Acquire(ctx context.Context, b *resilience.Bulkhead) error {
	for call := innermost(ctx); call != nil; call = call.outer {
		call.Pause()
		defer call.Resume()
	}
	return b.Acquire(ctx)
}

// A Call is one request that a breaker has admitted. It is safe for concurrent use.
type Call struct {
	permit breaker.Permit
	outer  *Call
	began  time.Time

	mu       sync.Mutex
	reported bool
	pauses   int
	pausedAt time.Time
	paused   time.Duration // in all, without the present pause
}

// Report counts the request's result, and reports whether that was its first.
// Later ones are ignored.
func (c *Call) Report(err error) bool {
	c.mu.Lock()
	first := !c.reported
	c.reported = true
	c.mu.Unlock()
	if first {
		c.permit.Report(err)
	}
	return first
}

// Pause says that the request is waiting for something other than its handler,
// until Resume. Pauses may overlap.
func (c *Call) Pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses++; c.pauses == 1 && !c.reported {
		c.pausedAt = time.Now()
		c.permit.Pause()
	}
}

// Resume ends a pause.
func (c *Call) Resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses--; c.pauses == 0 && !c.reported {
		c.paused += time.Since(c.pausedAt)
		c.permit.Resume()
	}
}

// Paused reports whether the call is paused now, and whether its finished pauses
// took most of its time.
func (c *Call) Paused() (now, mostly bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pauses > 0, c.paused > time.Since(c.began)/2
}
