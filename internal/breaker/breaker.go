// Package breaker implements resilience.Breaker, which documents its behavior.
// It gives the state machine of package circuit a clock, a lock and spans.
package breaker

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

// ErrPanicked is the failure of an operation that did not return.
var ErrPanicked = record.Typed("panic", errors.New("the operation panicked or exited its goroutine"))

var errFailureRate = record.Typed("failure_rate", errors.New("too many of the latest calls failed"))

// Config holds a breaker's optional settings.
type Config struct {
	ProbeTimeout  time.Duration
	SlowAfter     time.Duration
	FailureShare  float64
	FailureWindow int
	IsFailure     func(error) bool
	OnStateChange func(from, to circuit.State)
	NoStateGauge  bool
}

// Breaker is safe for concurrent use. The zero value has the default settings.
type Breaker struct {
	// closed lets calls pass a closed breaker without the lock. It is zero
	// unless the breaker is closed and times no calls, and then
	// ticket<<2 | closedBit | cleanBit.
	closed atomic.Uint64

	setup    sync.Once
	config   Config
	source   record.Source
	refusals record.Refusals
	untimed  call

	mu        sync.Mutex
	machine   circuit.Machine
	slow      slowCalls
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

// Init configures b. Call it before any other method, or not at all.
func (b *Breaker) Init(failures int, openFor time.Duration, source record.Source, config Config) {
	b.setup.Do(func() { b.configure(failures, openFor, source, config) })
	b.recordState(circuit.Closed)
}

func (b *Breaker) configure(failures int, openFor time.Duration, source record.Source, config Config) {
	b.source, b.config = source, config
	b.refusals = record.NewRefusals(&b.source)
	b.machine.Threshold = cmp.Or(max(failures, 0), defaultFailures)
	b.machine.OpenFor = cmp.Or(max(openFor, 0), defaultOpenFor)
	b.machine.ProbeTimeout = cmp.Or(config.ProbeTimeout, max(defaultProbeTimeout, b.machine.OpenFor))
	b.slow.limit, b.untimed.breaker = config.SlowAfter, b
	b.machine.Window = circuit.NewWindow(config.FailureShare, config.FailureWindow)
}

// HasFailureRule reports whether b has an IsFailure of its own.
func (b *Breaker) HasFailureRule() bool { return b.config.IsFailure != nil }

func (b *Breaker) recordState(state circuit.State) {
	if !b.config.NoStateGauge {
		b.source.BreakerState(state)
	}
}

// Do calls op and counts its result, or returns [ErrOpen] without calling it.
func (b *Breaker) Do(ctx context.Context, op func(context.Context) error) error {
	permit, err := b.Allow(ctx)
	if err != nil {
		return err
	}
	returned := false
	defer func() {
		if !returned {
			permit.ReportPanic()
		}
	}()
	err = op(ctx)
	returned = true
	permit.Report(err)
	return err
}

// Allow returns a permit for one call, or [ErrOpen], or the error of ctx.
func (b *Breaker) Allow(ctx context.Context) (Permit, error) {
	if err := ctx.Err(); err != nil {
		return Permit{}, err
	}
	if word := b.closed.Load(); word != 0 {
		return Permit{&b.untimed, ctx, circuit.Ticket(word >> ticketShift)}, nil
	}
	cause := trace.SpanContextFromContext(ctx)
	b.lock()
	ticket, ok := b.machine.Admit(time.Now())
	if !ok {
		b.unlockAndNotify(cause)
		b.refusals.Add(ctx, &b.source)
		return Permit{}, ErrOpen
	}
	permit := Permit{b.startCall(ticket, cause), ctx, ticket}
	b.unlockAndNotify(cause)
	return permit, nil
}

func (b *Breaker) setLastErr(err error, now time.Time) {
	if (err == nil) != (b.lastErr == nil) {
		b.since = now
	}
	b.lastErr = err
}

// RetryAfter returns how long the breaker stays open, or zero if it is not.
func (b *Breaker) RetryAfter() time.Duration {
	_, wait := b.Peek()
	return wait
}

// Peek returns the state that a call would find now and, if that is open, how
// long it stays so.
func (b *Breaker) Peek() (circuit.State, time.Duration) {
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
		Name:        b.source.Name,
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

// lock locks, and counts the calls that have become slow. Their transitions wait
// for the next unlockAndNotify.
func (b *Breaker) lock() {
	b.setup.Do(func() {
		b.configure(0, 0, record.Source{Name: string(telemetry.ComponentBreaker), Component: telemetry.ComponentBreaker}, Config{})
	})
	b.mu.Lock()
	for c := b.slow.nextExpired(); c != nil; c = b.slow.nextExpired() {
		if b.machine.Report(c.ticket, circuit.Failure, c.expires) {
			b.setLastErr(errSlow, c.expires)
		}
		b.queueTransitions(c.span)
	}
}

func (b *Breaker) queueTransitions(cause trace.SpanContext) {
	for _, t := range b.machine.TakeTransitions(b.lastErr) {
		b.pending = append(b.pending, transition{t, cause})
	}
}

// unlockAndNotify updates b.closed and unlocks. It then records the machine's
// transitions and calls the callback, which may use the breaker. Only one caller
// does so at a time, which keeps transitions in order; the others add theirs to
// b.pending.
func (b *Breaker) unlockAndNotify(cause trace.SpanContext) {
	var word uint64
	if ticket, closed := b.machine.Closed(); closed && b.slow.limit <= 0 {
		word = uint64(ticket)<<ticketShift | closedBit
		if b.machine.Clean() {
			word |= cleanBit
		}
	}
	b.closed.Store(word)

	b.queueTransitions(cause)
	overflowed := len(b.pending) > maxPending
	if overflowed {
		b.pending = b.pending[maxPending/2:]
	}
	notify := len(b.pending) > 0 && !b.notifying
	b.notifying = b.notifying || notify
	b.mu.Unlock()

	if overflowed {
		otel.Handle(errors.New("holdfast: " + b.source.Name + ": transitions went unrecorded because a callback or span processor is stuck"))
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
		b.source.Transition(t.Transition, t.cause)
		if f := b.config.OnStateChange; f != nil {
			f(t.From, t.To)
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
