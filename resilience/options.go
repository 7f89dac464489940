package resilience

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// An Option configures [Attempt], [AttemptIf], [NewLimiter], [NewBreaker] or
// [NewBulkhead]. Each ignores the options that do not concern it. Options can be
// kept and shared between goroutines.
type Option func(*option.Settings)

func apply(s *option.Settings, component telemetry.Component, opts []Option) {
	s.Source.Name, s.Source.Component = string(component), component
	for _, opt := range opts {
		opt(s)
	}
}

// WithName names the call's span, the limiter, the breaker or the bulkhead. The
// name also labels metrics, so it must not vary from request to request. The
// defaults are "retry", "limiter", "breaker" and "bulkhead".
func WithName(name string) Option {
	return func(s *option.Settings) {
		if name != "" {
			s.Source.Name = name
		}
	}
}

// WithTracerProvider records spans with tp. The default is the global
// provider, whenever that is set.
func WithTracerProvider(tp trace.TracerProvider) Option {
	tracer := record.NewTracer(tp)
	return func(s *option.Settings) { s.Source.Tracer = tracer }
}

// WithMeterProvider records metrics with mp. The default is the global
// provider, whenever that is set. It looks up the instruments, so on a hot
// path call it once and keep the option.
func WithMeterProvider(mp metric.MeterProvider) Option {
	meter := record.NewMeter(mp)
	return func(s *option.Settings) { s.Source.Meter = meter }
}

// WithAttributes adds attrs to every span of the call or the breaker. A
// transport built on [AttemptIf] can set [telemetry.ComponentKey] here.
func WithAttributes(attrs ...attribute.KeyValue) Option {
	return func(s *option.Settings) {
		s.Source.Attributes = slices.Grow(s.Source.Attributes, len(attrs))
		for _, attr := range attrs {
			if attr.Key == telemetry.ComponentKey {
				s.Source.Component = telemetry.Component(attr.Value.AsString())
			} else {
				s.Source.Attributes = append(s.Source.Attributes, attr)
			}
		}
	}
}

// WithoutSuccessSpans leaves out the spans of a call that succeeds at once.
// If the first attempt fails, its span is recorded then, with its true times;
// spans that the operation started meanwhile are not its children.
func WithoutSuccessSpans() Option {
	return func(s *option.Settings) { s.Source.Quiet = true }
}

// WithBreaker guards each attempt with b. A call that finds it open, or whose
// next attempt would, ends at once with an error that matches [ErrOpen].
//
// Retryable errors and deadlines count as failures. Other errors show that
// the dependency is answering, and count as successes. [WithFailureIf]
// changes that.
func WithBreaker(b *Breaker) Option {
	return func(s *option.Settings) {
		s.Breaker = nil
		if b != nil {
			s.Breaker = &b.core
		}
	}
}

// WithFailureIf says which errors count against a breaker; the rest count as
// successes. Given to [NewBreaker] it holds for all calls, whether or not they
// retry the error. Given beside [WithBreaker] it holds for that call, and if
// there are both, both must agree. A cancellation never counts either way.
func WithFailureIf(isFailure func(error) bool) Option {
	return func(s *option.Settings) { s.BreakerConfig.IsFailure = isFailure }
}

// WithFailureRate makes a breaker also open when at least share of its last
// calls results were failures, as in WithFailureRate(0.5, 20). That catches a
// dependency whose few successes keep ending each run of failures.
//
// The rate applies once there are that many results, and the count starts
// afresh when the breaker closes. A share over 1 means 1, calls is at most
// 100,000, and zero or less for either turns the rate off.
func WithFailureRate(share float64, calls int) Option {
	return func(s *option.Settings) { s.BreakerConfig.FailureShare, s.BreakerConfig.FailureWindow = share, calls }
}

// WithSlowCalls makes a breaker count a call as a failure once it has had no result
// for d, whatever [WithFailureIf] says, and even if it never returns. The call is not
// interrupted, and its later result is ignored. Zero or less means no limit, which
// is the default.
//
// A call whose caller cancels sooner counts neither way, so set d below the callers'
// timeouts. Package web times only the wait for the other side's work: the limit
// starts afresh whenever an upload or a download makes progress.
func WithSlowCalls(d time.Duration) Option {
	return func(s *option.Settings) { s.BreakerConfig.SlowAfter = d }
}

// WithBudget makes a call pay for each retry from b. If b cannot pay, the call
// ends at once with an error that matches [ErrOverBudget] and its last failure.
// A nil budget limits nothing.
func WithBudget(b *Budget) Option {
	return func(s *option.Settings) {
		s.Budget = nil
		if b != nil {
			s.Budget = &b.core
		}
	}
}

// WithHintCeiling sets the longest [RetryAfter] hint that a call waits for. A
// longer one ends the call with [ErrExhausted], because retrying earlier would
// ignore the server's request. Zero or less means the default of 1 minute.
//
// The option of this name in package otlp differs: an exporter must keep its data,
// so it shortens the wait to the ceiling and retries.
func WithHintCeiling(d time.Duration) Option {
	return func(s *option.Settings) { s.HintCeiling = max(d, 0) }
}

// WithOnRetry calls f before each wait, with the number and the error of the
// attempt that failed.
func WithOnRetry(f func(attempt int, err error, wait time.Duration)) Option {
	return func(s *option.Settings) { s.OnRetry = f }
}

// WithProbeTimeout sets how long a breaker waits for its probe's result before
// it opens again. It must exceed the time that a healthy call takes. Zero or
// less means the default: 30 s, or the time open if that is longer.
func WithProbeTimeout(d time.Duration) Option {
	return func(s *option.Settings) { s.BreakerConfig.ProbeTimeout = max(d, 0) }
}

// WithOnStateChange calls f for each of a breaker's transitions, in order and
// one at a time, on the goroutine of one of its callers. f may use the breaker.
func WithOnStateChange(f func(from, to State)) Option {
	return func(s *option.Settings) {
		s.BreakerConfig.OnStateChange = nil
		if f != nil {
			s.BreakerConfig.OnStateChange = func(from, to circuit.State) { f(State(from), State(to)) }
		}
	}
}

// WithMaxWait sets how long a call may wait for a place in a bulkhead. The default
// is 1 s. With zero or less, a call that finds no free place is refused at once.
// Keep d and the time that a call takes, together, within the callers' timeout.
func WithMaxWait(d time.Duration) Option {
	return func(s *option.Settings) { s.MaxWait = d }
}
