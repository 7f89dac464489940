package resilience

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	defaultFailures     = 5
	defaultOpenFor      = 10 * time.Second
	defaultProbeTimeout = 30 * time.Second

	// maxPending bounds the transitions that wait while a callback or a span
	// processor is stuck.
	maxPending = 1024
)

// ErrOpen is matched by the error of a call that a breaker refused.
var ErrOpen = errors.New("circuit breaker is open")

var (
	errPanicked    = record.Typed("panic", errors.New("the operation panicked or exited its goroutine"))
	errFailureRate = record.Typed("failure_rate", errors.New("too many of the latest calls failed"))
)

// State is a breaker's state.
type State uint8

const (
	// Closed lets calls through and counts their failures.
	Closed = State(circuit.Closed)
	// Open refuses calls.
	Open = State(circuit.Open)
	// HalfOpen lets one call through as a probe and refuses the others.
	HalfOpen = State(circuit.HalfOpen)
)

// String returns "closed", "open" or "half_open".
func (s State) String() string { return string(circuit.State(s).Name()) }

// Breaker stops calls to a dependency that keeps failing. It is safe for
// concurrent use and starts no goroutine. The zero value opens for 10 s after
// 5 failures in a row.
type Breaker struct {
	// closed lets calls pass a closed breaker without the lock. It is zero
	// unless the breaker is closed, and then ticket<<2 | closedBit | cleanBit.
	closed atomic.Uint64

	setup    sync.Once
	settings settings
	refusals record.Refusals

	mu        sync.Mutex
	machine   circuit.Machine
	since     time.Time
	lastErr   error
	pending   []transition // not yet recorded or passed to the callback
	notifying bool         // a caller is working through pending
}

const (
	cleanBit = 1 << iota // a success would change nothing
	closedBit
	ticketShift = iota
)

type transition struct {
	circuit.Transition
	cause trace.SpanContext
}

// NewBreaker returns a closed breaker that opens after that many failures in a
// row, and lets a probe through when it has been open for openFor. A setting
// of zero or less means that of the zero Breaker.
//
// While the probe runs, the breaker is half-open and refuses other calls. The
// probe's success closes it. The probe's failure, or no result within
// [WithProbeTimeout], opens it again. If the probe is canceled, the next call is
// the probe.
func NewBreaker(failures int, openFor time.Duration, opts ...Option) *Breaker {
	b := new(Breaker)
	b.setup.Do(func() { b.configure(failures, openFor, opts) })
	b.recordState(circuit.Closed)
	return b
}

func (b *Breaker) configure(failures int, openFor time.Duration, opts []Option) {
	b.settings.apply(telemetry.ComponentBreaker, opts)
	b.refusals = record.NewRefusals(&b.settings.source)
	b.machine.Threshold = cmp.Or(max(failures, 0), defaultFailures)
	b.machine.OpenFor = cmp.Or(max(openFor, 0), defaultOpenFor)
	b.machine.ProbeTimeout = cmp.Or(b.settings.probeTimeout, max(defaultProbeTimeout, b.machine.OpenFor))
	b.machine.Window = circuit.NewWindow(b.settings.failureShare, b.settings.failureWindow)
}

func (b *Breaker) recordState(state circuit.State) {
	if !b.settings.noStateGauge {
		b.settings.source.BreakerState(state)
	}
}

// Do calls op and counts its result, or returns [ErrOpen] without calling it.
// If ctx has already ended, Do returns its error and counts nothing. A panic
// in op counts as a failure and carries on.
func (b *Breaker) Do(ctx context.Context, op func(context.Context) error) error {
	permit, err := b.Allow(ctx)
	if err != nil {
		return err
	}
	returned := false
	defer func() {
		if !returned {
			permit.report(errPanicked, true)
		}
	}()
	err = op(ctx)
	returned = true
	permit.Report(err)
	return err
}

// Allow is the first half of [Breaker.Do], for work that does not fit in a
// function. If it returns no error, do the work and call [Permit.Report].
func (b *Breaker) Allow(ctx context.Context) (Permit, error) {
	if err := ctx.Err(); err != nil {
		return Permit{}, err
	}
	if word := b.closed.Load(); word != 0 {
		return Permit{b, ctx, circuit.Ticket(word >> ticketShift)}, nil
	}
	cause := trace.SpanContextFromContext(ctx)
	b.lock()
	ticket, ok := b.machine.Admit(time.Now())
	b.unlockAndNotify(cause)
	if !ok {
		b.refusals.Add(ctx, &b.settings.source)
		return Permit{}, ErrOpen
	}
	return Permit{b, ctx, ticket}, nil
}

// A Permit allows one call through a breaker.
type Permit struct {
	breaker *Breaker
	ctx     context.Context
	ticket  circuit.Ticket
}

// Report counts the call's result; call it once. A nil err is a success. A
// cancellation, or any error after the caller's context was canceled, counts
// neither way. Every other error is a failure, a deadline included. A result
// that arrives after the breaker has changed state changes nothing.
func (p Permit) Report(err error) {
	switch {
	case p.breaker == nil:
	case err == nil:
		if p.breaker.closed.Load()&cleanBit == 0 {
			p.report(nil, true)
		}
	case inconclusive(p.ctx, err):
		p.report(err, false)
	case p.breaker.settings.isFailure == nil || p.breaker.settings.isFailure(err):
		p.report(err, true)
	default:
		p.report(nil, true)
	}
}

// inconclusive reports whether err shows nothing about the dependency.
func inconclusive(ctx context.Context, err error) bool {
	canceled := errors.Is(cmp.Or(ctx.Err(), err), context.Canceled)
	return canceled && !errors.Is(err, circuit.ErrStalled) || errors.Is(err, circuit.ErrInconclusive)
}

// release returns the permit with which to report the end of an answer that has
// begun well. If p is the probe, other calls need not wait for that end.
func (p Permit) release() Permit {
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

func (b *Breaker) setLastErr(err error, now time.Time) {
	if (err == nil) != (b.lastErr == nil) {
		b.since = now
	}
	b.lastErr = err
}

// State returns the state that a call would find now. Reading changes nothing:
// a transition that is due by time is recorded when the next call arrives.
func (b *Breaker) State() State {
	state, _ := b.peek()
	return State(state)
}

// RetryAfter returns how long the breaker stays open, or zero if it is not.
func (b *Breaker) RetryAfter() time.Duration {
	_, wait := b.peek()
	return wait
}

func (b *Breaker) peek() (circuit.State, time.Duration) {
	b.lock()
	defer b.mu.Unlock()
	return b.machine.Peek(time.Now())
}

// Status implements [telemetry.Reporter].
func (b *Breaker) Status() telemetry.Status {
	b.lock()
	now := time.Now()
	state, wait := b.machine.Peek(now)
	status := telemetry.Status{
		Name:        b.settings.source.Name,
		Component:   telemetry.ComponentBreaker,
		State:       state.Name(),
		Since:       b.since,
		Failures:    b.machine.Failures(),
		MaxFailures: b.machine.Threshold,
	}
	lastErr := b.lastErr
	b.mu.Unlock()

	if lastErr != nil {
		status.LastError, status.LastErrorType = record.Message(lastErr), record.ErrorType(lastErr)
	}
	if wait > 0 {
		status.NextTry, status.WaitSource = now.Add(wait), telemetry.WaitBreaker
	}
	return status
}

func (b *Breaker) lock() {
	b.setup.Do(func() { b.configure(0, 0, nil) })
	b.mu.Lock()
}

// unlockAndNotify updates b.closed and unlocks. It then records the machine's
// transitions and calls the callback, which may use the breaker. Only one caller
// does so at a time, which keeps transitions in order; the others add theirs to
// b.pending.
func (b *Breaker) unlockAndNotify(cause trace.SpanContext) {
	var word uint64
	if ticket, closed := b.machine.Closed(); closed {
		word = uint64(ticket)<<ticketShift | closedBit
		if b.machine.Clean() {
			word |= cleanBit
		}
	}
	b.closed.Store(word)

	for _, t := range b.machine.TakeTransitions(b.lastErr) {
		b.pending = append(b.pending, transition{t, cause})
	}
	overflowed := len(b.pending) > maxPending
	if overflowed {
		b.pending = b.pending[maxPending/2:]
	}
	notify := len(b.pending) > 0 && !b.notifying
	b.notifying = b.notifying || notify
	b.mu.Unlock()

	if overflowed {
		otel.Handle(errors.New("holdfast: " + b.settings.source.Name + ": transitions went unrecorded because a callback or span processor is stuck"))
	}
	if notify {
		b.notify()
	}
}

func (b *Breaker) notify() {
	finished := false
	defer func() {
		if !finished { // a callback or a span processor panicked: let the next caller take over
			b.mu.Lock()
			b.notifying = false
			b.mu.Unlock()
		}
	}()
	for t, ok := b.nextTransition(); ok; t, ok = b.nextTransition() {
		b.recordState(t.To)
		b.settings.source.Transition(t.Transition, t.cause)
		if f := b.settings.onStateChange; f != nil {
			f(State(t.From), State(t.To))
		}
	}
	finished = true
}

func (b *Breaker) nextTransition() (t transition, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.notifying = len(b.pending) > 0; b.notifying {
		t, b.pending = b.pending[0], b.pending[1:]
	}
	return t, b.notifying
}
