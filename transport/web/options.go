package web

import (
	"net/http"
	"slices"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/resilience"
)

// An Option configures [NewTransport].
type Option func(*settings)

type settings struct {
	call     []resilience.Option
	statuses []int // nil for the default
	replayIf func(*http.Request) bool
}

func forCall(opt resilience.Option) Option {
	return func(s *settings) { s.call = append(s.call, opt) }
}

// WithStatuses sets the statuses that are retried, in place of 429, 502, 503
// and 504. With none, only requests that got no response are retried.
func WithStatuses(statuses ...int) Option {
	statuses = append([]int{}, statuses...)
	return func(s *settings) { s.statuses = statuses }
}

func (s *settings) retries(status int) bool {
	if s.statuses != nil {
		return slices.Contains(s.statuses, status)
	}
	return status == http.StatusTooManyRequests || status == http.StatusBadGateway ||
		status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

// WithReplayIf declares more requests safe to repeat. safe is asked about those
// with neither an idempotent method nor an idempotency key, such as a plain
// POST. A body without GetBody is still sent only once.
func WithReplayIf(safe func(*http.Request) bool) Option {
	return func(s *settings) { s.replayIf = safe }
}

// WithBreaker guards each attempt with b, whatever its host. A 5xx status, a
// status that is retried and the lack of a response count as failures.
func WithBreaker(b *resilience.Breaker) Option { return forCall(resilience.WithBreaker(b)) }

// WithHintCeiling sets the longest Retry-After that is waited for. A response
// that asks for more is returned. Zero or less means the default of 1 minute.
func WithHintCeiling(d time.Duration) Option { return forCall(resilience.WithHintCeiling(d)) }

// WithName names the call spans and labels the metrics. The default follows the
// method, as in "HTTP GET".
func WithName(name string) Option { return forCall(resilience.WithName(name)) }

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

// WithoutSuccessSpans leaves out the spans of a request that succeeds at once.
func WithoutSuccessSpans() Option { return forCall(resilience.WithoutSuccessSpans()) }
