package rpc

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"

	"github.com/holdfast/holdfast/resilience"
)

// An Option configures [UnaryRetry].
type Option func(*settings)

type settings struct {
	call  []resilience.Option
	codes []codes.Code
}

func forCall(opt resilience.Option) Option {
	return func(s *settings) { s.call = append(s.call, opt) }
}

// WithCodes sets the codes that are retried, in place of Unavailable,
// ResourceExhausted and Aborted. With none, nothing is retried.
//
// gRPC reports an oversized message as ResourceExhausted, just as servers do
// throttling. Leave that code out if only the first can happen.
func WithCodes(retried ...codes.Code) Option {
	retried = slices.Clone(retried)
	return func(s *settings) { s.codes = retried }
}

// WithBreaker guards each attempt with b. The codes that are retried count as
// failures, as do Unavailable, DeadlineExceeded and Internal. A call that b
// refuses outright fails with Unavailable, and matches [resilience.ErrOpen].
func WithBreaker(b *resilience.Breaker) Option { return forCall(resilience.WithBreaker(b)) }

// WithHintCeiling sets the longest pushback or RetryInfo that is waited for. A
// longer one ends the call. Zero or less means the default of 1 minute.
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
