package rpc

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"

	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/timeout"
	"github.com/holdfast/holdfast/resilience"
)

// An Option configures [UnaryRetry].
type Option func(*settings)

type settings struct {
	call    []resilience.Option
	codes   []codes.Code
	timeout timeout.Limit
}

func forCall(opt resilience.Option) Option {
	return func(s *settings) { s.call = append(s.call, opt) }
}

// WithCodes sets the codes that are retried, in place of Unavailable,
// ResourceExhausted and Aborted. With none, no server's status is retried.
//
// A server reports a request too large to receive as ResourceExhausted, just as
// it does throttling. Leave that code out if only the first can happen.
func WithCodes(retried ...codes.Code) Option {
	retried = slices.Clone(retried)
	return func(s *settings) { s.codes = retried }
}

// WithBreaker guards each attempt with b. The codes that are retried count as
// failures, as do Unavailable, DeadlineExceeded and Internal. But throttling counts
// neither way: ResourceExhausted, or Unavailable with a wait from the server. If b
// has a [resilience.WithFailureIf], that decides instead. A request that gRPC would
// not send never counts.
//
// A call that b refuses outright fails with Unavailable, and
// matches [resilience.ErrOpen].
func WithBreaker(b *resilience.Breaker) Option { return forCall(resilience.WithBreaker(b)) }

// WithBudget pays for each retry from b. A call that b stops fails at once with
// its last status, and matches [resilience.ErrOverBudget].
func WithBudget(b *resilience.Budget) Option { return forCall(resilience.WithBudget(b)) }

// WithJitter lengthens each wait, a server's hint included, by a random share of
// up to its own length, so that clients which failed together retry apart.
//
// A wait can therefore be twice the policy's cap. Near the caller's deadline,
// jitter takes at most half of the time that the wait leaves.
func WithJitter() Option { return forCall(option.WithJitter) }

// WithAttemptTimeout gives each attempt a deadline of its own, which the server is
// told. An attempt that passes it is canceled, and is a failure for the breaker. It
// is retried whatever [WithCodes] says, unless the server had sent its headers. Zero
// or less means none, which is the default.
func WithAttemptTimeout(d time.Duration) Option {
	return func(s *settings) { s.timeout = timeout.Limit(d) }
}

// WithHintCeiling sets the longest pushback or RetryInfo that is waited for. A
// longer one ends the call, unlike in package otlp, where the wait is shortened.
// [WithJitter] comes on top, so a wait can be twice d. Zero or less means the
// default of 1 minute.
func WithHintCeiling(d time.Duration) Option { return forCall(resilience.WithHintCeiling(d)) }

// WithName names the call spans and labels the metrics. The default is the
// method, as in "grpc.health.v1.Health/Check".
func WithName(name string) Option { return forCall(resilience.WithName(name)) }

// WithoutSuccessSpans leaves out the spans of a call that succeeds at once.
func WithoutSuccessSpans() Option { return forCall(resilience.WithoutSuccessSpans()) }

// WithTracerProvider records spans with tp. The default is the global
// provider, whenever that is set.
func WithTracerProvider(tp trace.TracerProvider) Option {
	return forCall(resilience.WithTracerProvider(tp))
}

// WithMeterProvider records metrics with mp. The default is the global
// provider, whenever that is set.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return forCall(resilience.WithMeterProvider(mp))
}
