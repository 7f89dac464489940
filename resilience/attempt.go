package resilience

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/jitter"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

const defaultHintCeiling = time.Minute

// ErrExhausted is matched by the error of a call that ran out of attempts, or
// was asked to wait past its hint ceiling.
var ErrExhausted = errors.New("retries exhausted")

// Attempt calls op until it succeeds, the policy runs out or ctx ends. It is
// [AttemptIf] with every error retryable.
func Attempt[T any](ctx context.Context, policy Retry, op func(context.Context) (T, error), opts ...Option) (T, error) {
	return AttemptIf(ctx, policy, op, nil, opts...)
}

// AttemptIf calls op until it succeeds or fails with an error that retryable
// rejects, the policy runs out or ctx ends. A nil retryable accepts every
// error. AttemptIf does not sleep into a deadline: if the next wait would pass
// it, the call ends now.
//
// It returns the value of the last attempt made. An error that retryable
// rejects is returned as it is. Any other matches, with [errors.Is], both the
// last failure and the reason for stopping: [ErrExhausted], [ErrOverBudget],
// [ErrOpen], or the context's error and its cause.
//
// If op panics, the spans end and the panic carries on.
func AttemptIf[T any](ctx context.Context, policy Retry, op func(context.Context) (T, error), retryable func(error) bool, opts ...Option) (T, error) {
	r := runPool.Get().(*run)
	r.policy, r.retryable = policy, retryable
	r.begin(ctx, opts)
	defer r.end()

	var value T
	for r.admit() {
		var result record.Result
		value, result.Err = op(r.call.BeginAttempt(time.Time{}))
		if result.Err != nil {
			r.call.StartDeferredSpans()
		}
		if r.Protocol != nil && r.call.Recording() {
			result.Attributes = r.Protocol.AttemptAttributes()
		}
		if !r.endAttempt(&result) {
			break
		}
	}
	return value, r.err
}

// RetryAfter attaches a server's hint to err: an operation returns it to ask
// for a wait of at least d. The wait is never shorter than the policy's delay.
// RetryAfter returns nil if err is nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &hintError{err, d}
}

type hintError struct {
	error
	wait time.Duration
}

func (e *hintError) Unwrap() error { return e.error }

// run is the state of one call: all of AttemptIf that does not depend on T.
type run struct {
	option.Settings
	policy    Retry
	retryable func(error) bool

	call       record.Call
	permit     breaker.Permit
	attempting bool
	prepaid    bool // the budget has paid for a retry that has not begun
	failures   int
	last       error // of the latest attempt
	outcome    telemetry.Outcome
	err        error // of the call
}

// runPool saves each call its only allocation: a run cannot stay on the stack,
// because options take a pointer into it.
var runPool = sync.Pool{New: func() any { return new(run) }}

func (r *run) begin(ctx context.Context, opts []Option) {
	apply(&r.Settings, telemetry.ComponentRetry, opts)
	r.failures = r.EarlierFailures
	r.call.Source = &r.Source
	r.call.MaxAttempts, _ = r.policy.MaxAttempts()
	r.call.Begin(ctx, time.Time{})
}

// admit reports whether another attempt may start.
func (r *run) admit() bool {
	ctx := r.call.Context()
	if ctx.Err() != nil {
		return r.stop(telemetry.OutcomeCanceled, contextError(ctx))
	}
	if r.Breaker != nil {
		var err error
		if r.permit, err = r.Breaker.Allow(ctx); err != nil {
			return r.stop(telemetry.OutcomeRefused, err)
		}
		if keeper, ok := r.Protocol.(option.PermitKeeper); ok {
			keeper.UsePermit(r.permit)
		}
	}
	if r.Budget != nil && r.last == nil {
		r.Budget.Earn()
	}
	r.attempting, r.prepaid = true, false
	return true
}

// endAttempt records an attempt's result. If another attempt is to follow, it
// waits and returns true.
func (r *run) endAttempt(result *record.Result) bool {
	r.last = result.Err
	if r.last == nil {
		r.reportSuccess()
		r.outcome = telemetry.OutcomeOK
	} else {
		r.failures++
		result.Wait = r.handleFailure()
	}
	r.attempting = false
	r.call.EndAttempt(result)
	if r.outcome != "" {
		return false
	}
	timer := time.NewTimer(result.Wait.Chosen)
	defer timer.Stop()
	if r.OnRetry != nil {
		r.OnRetry(r.failures, r.last, result.Wait.Chosen)
	}
	select {
	case <-timer.C:
	case <-r.call.Context().Done(): // admit stops the call
	}
	return true
}

// handleFailure reports the last failure to the breaker, and either returns the
// wait that follows it or stops the call.
func (r *run) handleFailure() record.Wait {
	ctx := r.call.Context()
	retryable := r.retryable == nil || r.retryable(r.last)
	r.reportFailure(ctx, retryable)

	wait := record.Wait{Curve: r.policy.Delay(r.failures), Source: telemetry.WaitCurve}
	wait.Chosen = wait.Curve
	if hint, ok := errors.AsType[*hintError](r.last); ok && hint.wait >= wait.Curve {
		wait.Chosen, wait.Source = hint.wait, telemetry.WaitServer
	}
	ceiling := max(cmp.Or(r.HintCeiling, defaultHintCeiling), wait.Curve)
	deadline, hasDeadline := ctx.Deadline()
	jittered := r.addJitter(wait.Chosen)

	switch {
	case ctx.Err() != nil:
		r.stop(telemetry.OutcomeCanceled, contextError(ctx))
	case !retryable:
		r.outcome, r.err = telemetry.OutcomePermanent, r.last
	case r.policy.Exhausted(r.failures):
		r.stop(telemetry.OutcomeExhausted, fmt.Errorf("%w at attempt %d", ErrExhausted, r.failures))
	case wait.Chosen > ceiling:
		r.stop(telemetry.OutcomeExhausted, fmt.Errorf("%w: asked to wait %v, over the ceiling of %v", ErrExhausted, wait.Chosen, ceiling))
	case r.Breaker != nil && r.Breaker.RetryAfter() > jittered:
		r.stop(telemetry.OutcomeRefused, ErrOpen)
	case hasDeadline && wait.Chosen >= time.Until(deadline):
		r.stop(telemetry.OutcomeCanceled, fmt.Errorf("%w: no time for a wait of %v", context.DeadlineExceeded, wait.Chosen))
	case r.Budget != nil && !r.Budget.Withdraw(): // last, so that only a retry is paid for
		r.call.CountOverBudget()
		r.stop(telemetry.OutcomeOverBudget, ErrOverBudget)
	default:
		r.prepaid, wait.Chosen = r.Budget != nil, jittered
		return wait
	}
	return record.Wait{}
}

// addJitter lengthens wait by up to its own length, if the transport asked for
// that. It takes at most half of the time that the wait leaves before the
// deadline, so that a long random wait does not cost the call an attempt.
func (r *run) addJitter(wait time.Duration) time.Duration {
	if !r.Jitter {
		return wait
	}
	most := wait
	if deadline, ok := r.call.Context().Deadline(); ok {
		most = min(most, (max(time.Until(deadline), 0)-wait)/2)
	}
	return jitter.Add(wait, most)
}

func (r *run) reportSuccess() {
	if r.Breaker == nil {
		return
	}
	if keeper, ok := r.Protocol.(option.PermitKeeper); ok {
		keeper.KeepPermit(r.permit.Release())
	} else {
		r.permit.Report(nil)
	}
}

func (r *run) reportFailure(ctx context.Context, retryable bool) {
	if r.Breaker == nil {
		return
	}
	// Under WithoutSuccessSpans, the call had no span to link to until now.
	r.permit.WithContext(ctx).Report(r.breakerError(ctx, retryable))
	r.permit = breaker.Permit{}
}

// breakerError returns what the breaker is told of the last failure: nil if it
// shows that the dependency is answering.
func (r *run) breakerError(ctx context.Context, retryable bool) error {
	failure := retryable || ctx.Err() != nil || errors.Is(r.last, context.DeadlineExceeded)
	if r.Protocol != nil {
		result, final := r.Protocol.BreakerResult(r.last)
		hasRule := r.BreakerConfig.IsFailure != nil || r.Breaker.HasFailureRule()
		if result == circuit.Unknown && (final || !hasRule) {
			return circuit.ErrInconclusive
		}
		failure = result == circuit.Failure
	}
	if isFailure := r.BreakerConfig.IsFailure; isFailure != nil {
		failure = isFailure(r.last)
	} else if r.Breaker.HasFailureRule() {
		return r.last // Report asks the breaker's own function
	}
	if failure || breaker.Inconclusive(ctx, r.last) {
		return r.last
	}
	return nil
}

// stop ends the call for the given reason. It returns false.
func (r *run) stop(outcome telemetry.Outcome, reason error) bool {
	r.outcome, r.err = outcome, reason
	if r.last != nil {
		r.err = fmt.Errorf("%w: %w", reason, r.last)
	}
	return false
}

// end closes the spans, also when user code panicked or exited its goroutine.
func (r *run) end() {
	if r.outcome == "" {
		r.outcome, r.err = telemetry.OutcomePermanent, breaker.ErrPanicked
	}
	if r.attempting {
		r.permit.ReportPanic()
		r.call.EndAttempt(&record.Result{Err: breaker.ErrPanicked})
	}
	if r.prepaid {
		r.Budget.Refund()
	}
	r.call.End(r.outcome, r.err, time.Time{})
	*r = run{}
	runPool.Put(r)
}

// contextError returns an error that matches both ctx's error and its cause.
func contextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w (%w)", err, cause)
}
