package resilience

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/telemetry"
)

// ErrOpen is matched by the error of a call that a breaker refused.
var ErrOpen = breaker.ErrOpen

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
type Breaker struct{ core breaker.Breaker }

// NewBreaker returns a closed breaker that opens after that many failures in a
// row, and lets a probe through when it has been open for openFor. A setting
// of zero or less means that of the zero Breaker.
//
// While the probe runs, the breaker is half-open and refuses other calls. The
// probe's success closes it. The probe's failure, or no result within
// [WithProbeTimeout], opens it again. If the probe is canceled, the next call is
// the probe.
func NewBreaker(failures int, openFor time.Duration, opts ...Option) *Breaker {
	var s option.Settings
	apply(&s, telemetry.ComponentBreaker, opts)
	b := new(Breaker)
	b.core.Init(failures, openFor, s.Source, s.BreakerConfig)
	return b
}

// Do calls op and counts its result, or returns [ErrOpen] without calling it.
// If ctx has already ended, Do returns its error and counts nothing. A panic
// in op counts as a failure and carries on.
func (b *Breaker) Do(ctx context.Context, op func(context.Context) error) error {
	return b.core.Do(ctx, op)
}

// Allow is the first half of [Breaker.Do], for work that does not fit in a
// function. If it returns no error, do the work and call [Permit.Report].
func (b *Breaker) Allow(ctx context.Context) (Permit, error) {
	permit, err := b.core.Allow(ctx)
	return Permit{permit}, err
}

// State returns the state that a call would find now. Reading changes nothing:
// a transition that is due by time is recorded when the next call arrives.
func (b *Breaker) State() State {
	state, _ := b.core.Peek()
	return State(state)
}

// RetryAfter returns how long the breaker stays open, or zero if it is not.
func (b *Breaker) RetryAfter() time.Duration { return b.core.RetryAfter() }

// Status implements [telemetry.Reporter].
func (b *Breaker) Status() telemetry.Status { return b.core.Status() }

// A Permit allows one call through a breaker.
type Permit struct{ core breaker.Permit }

// Report counts the call's result; call it once. A nil err is a success. A
// cancellation, or any error after the caller's context was canceled, counts
// neither way. Every other error is a failure, a deadline included. A result
// that arrives after the breaker has changed state changes nothing.
func (p Permit) Report(err error) { p.core.Report(err) }
