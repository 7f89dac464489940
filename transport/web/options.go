package web

import (
	"net/http"
	"slices"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/timeout"
	"github.com/holdfast/holdfast/resilience"
)

// An Option configures [NewTransport].
type Option func(*settings)

type settings struct {
	call     []resilience.Option
	statuses []int // nil for the default
	replayIf func(*http.Request) bool
	timeout  timeout.Limit

	// At most one of these is set.
	breaker *resilience.Breaker
	perHost *hostPolicy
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
// POST. A body that cannot be read again is still sent only once.
func WithReplayIf(safe func(*http.Request) bool) Option {
	return func(s *settings) { s.replayIf = safe }
}

// WithBreaker guards each attempt with b, whatever its host. An attempt is a
// failure if:
//
//   - it gets a 5xx status, a status that is retried, or no response;
//   - the response's body breaks, or a deadline passes during a read;
//   - b has [resilience.WithSlowCalls], and the attempt waits that long for the
//     server to read, to answer, or to send more of a body of known length.
//
// It counts neither way if:
//
//   - it is throttled, with 429 or with 503 and Retry-After, or gets 501 or 505. A
//     [resilience.WithFailureIf] decides about these too: the error's ErrorType
//     method returns the status, as in "429";
//   - it is canceled, or its body is closed during a read;
//   - a deadline ends a stream of unknown length that delivered for over a second,
//     and for longer than it was then silent;
//   - the request is malformed, or its own body or GetBody fails or stalls.
//
// Any other attempt is a success once its body is read to the end or closed. A
// probe closes the breaker at its headers, so a long download holds up no other
// call. If the next result is a failure, the breaker opens again at once.
func WithBreaker(b *resilience.Breaker) Option {
	return func(s *settings) { s.breaker, s.perHost = b, nil }
}

// WithBreakerPerHost is [WithBreaker] with a breaker for each host and port, so
// that one failing host does not cut off the others. Its arguments are those of
// [resilience.NewBreaker]. Of the two options, the last one given holds.
//
// The breakers have the transport's name and providers. Hosts appear on their
// spans, and never in metrics.
//
// At most 4,096 breakers are kept. The first 3,072 keep their place until they
// have been closed and unused for a minute, or half-open and unused for ten, so a
// flood of new hosts cannot reset them. Further hosts share the rest of the table,
// where closed breakers are evicted before open ones.
func WithBreakerPerHost(failures int, openFor time.Duration, opts ...resilience.Option) Option {
	policy := &hostPolicy{failures, openFor, slices.Clone(opts)}
	return func(s *settings) { s.breaker, s.perHost = nil, policy }
}

// WithBudget pays for each retry from b. A call that b stops returns its last
// response at once or, if it got none, an error that matches
// [resilience.ErrOverBudget].
func WithBudget(b *resilience.Budget) Option { return forCall(resilience.WithBudget(b)) }

// WithJitter lengthens each wait, a Retry-After included, by a random share of
// up to its own length, so that clients which failed together retry apart.
//
// A wait can therefore be twice the policy's cap. Near the caller's deadline,
// jitter takes at most half of the time that the wait leaves.
func WithJitter() Option { return forCall(option.WithJitter) }

// WithAttemptTimeout cancels an attempt that goes for d without progress before
// its response's headers, and tries again if the request is safe to repeat. The
// attempt's error matches context.DeadlineExceeded. Zero or less means no timeout,
// which is the default.
//
// The time starts afresh whenever the connection takes more of the request's body.
// The system's buffers take the last part early, so d must cover sending that part
// as well as the server's work. Reading the response's body is not timed.
func WithAttemptTimeout(d time.Duration) Option {
	return func(s *settings) { s.timeout = timeout.Limit(d) }
}

// WithHintCeiling sets the longest Retry-After that is waited for. A response that
// asks for more ends the call and is returned, unlike in package otlp, where the
// wait is shortened. [WithJitter] comes on top, so a wait can be twice d. Zero or
// less means the default of 1 minute.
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
