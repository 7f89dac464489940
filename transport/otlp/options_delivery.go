package otlp

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
)

// WithPolicy sets the backoff, and the number of attempts after which a batch is
// dropped. The default is Forever().Base(100ms).Cap(5s).
func WithPolicy(policy resilience.Retry) Option {
	return func(s *config.Settings) { s.Primary.Backend.Policy = policy }
}

// RetryConfig is the official exporters' way to set the policy and the age
// limit. A zero interval or time keeps the default.
type RetryConfig struct {
	// Enabled false gives each batch one attempt.
	Enabled bool
	// InitialInterval is the policy's base.
	InitialInterval time.Duration
	// MaxInterval is the policy's cap.
	MaxInterval time.Duration
	// MaxElapsedTime is the age at which a batch is dropped.
	MaxElapsedTime time.Duration
}

// WithRetry is [WithPolicy] and [WithMaxAge] in the official exporters' terms.
func WithRetry(rc RetryConfig) Option {
	return func(s *config.Settings) {
		if !rc.Enabled {
			s.Primary.Backend.Policy = resilience.Tries(1).Cap(config.DefaultCap)
			return
		}
		ceiling := cmp.Or(max(rc.MaxInterval, 0), max(config.DefaultCap, rc.InitialInterval))
		s.Primary.Backend.Policy = resilience.Forever().Base(rc.InitialInterval).Cap(ceiling)
		s.Store.MaxAge = cmp.Or(max(rc.MaxElapsedTime, 0), s.Store.MaxAge)
	}
}

// WithStrictRetries retries only what the OTLP specification calls retryable, and
// rejects a batch on any other response. By default the exporter keeps a batch after
// any refusal, even a 400, and rejects only the items that the backend goes on refusing
// while it takes others.
func WithStrictRetries() Option {
	return func(s *config.Settings) { s.Primary.Backend.Strict = true }
}

// WithoutJitter makes waits exactly what the policy, the breaker or the server
// says. By default each is up to 20% longer, so that a fleet does not retry in
// step.
func WithoutJitter() Option {
	return func(s *config.Settings) { s.Primary.Backend.Jitter = false }
}

// WithBreaker opens the exporter's breaker after that many failures in a row,
// and sends a batch as a probe each time it has been open for openFor. The
// default is 5 failures, and 5 s or the policy's cap if that is less.
//
// While the breaker is open, data is queued. That differs from WithBreaker in
// packages resilience, web and rpc, which takes a breaker and fails calls.
func WithBreaker(failures int, openFor time.Duration) Option {
	return func(s *config.Settings) {
		s.Primary.Backend.BreakerFailures, s.Primary.Backend.BreakerOpenFor = positive(s, "WithBreaker", failures), positive(s, "WithBreaker", openFor)
	}
}

// WithHintCeiling sets the longest pause that a server can ask for with
// Retry-After or RetryInfo. A longer one is shortened to d, and the exporter then
// retries. The default is 10 minutes, and d must be above zero.
//
// The option of this name in packages resilience, web and rpc differs: there a
// longer hint ends the call.
func WithHintCeiling(d time.Duration) Option {
	return func(s *config.Settings) { s.Primary.Backend.HintCeiling = positive(s, "WithHintCeiling", d) }
}

// WithLimiter paces a backlog: until the exporter has caught up after a
// failure or a restart, each batch takes a token. The rate must exceed that of
// new batches, which then share no requests. A flush does not wait for tokens.
// Several exporters may share a limiter.
//
// Batches wait for tokens. That differs from WithLimiter in package tcp, which
// refuses connections.
func WithLimiter(l *resilience.Limiter) Option {
	return func(s *config.Settings) { s.Limiter = l }
}

// WithConcurrency bounds the requests in flight. The default is 32. Within that
// bound, their number and size adapt to the backend's latency. Metrics always go one
// request at a time.
func WithConcurrency(n int) Option {
	return func(s *config.Settings) { s.Primary.Backend.Concurrency = positive(s, "WithConcurrency", n) }
}

// WithReplaySpeed holds a backlog of traces to factor times the rate at which it came, or
// to 1,000 spans a second if that is more. Trace backends discard a flood while they answer
// with success. The default is 10, and zero or less means no limit. Fresh spans and flushes
// are not held back.
func WithReplaySpeed(factor float64) Option {
	return func(s *config.Settings) { s.Schedule.ReplaySpeed = factor }
}

// WithAnswerWait sets how long an export call waits for a healthy backend's
// response before it returns and leaves the batch queued.
//
// By default that is 1 s, but a full batch of spans or log records waits only as
// long as it took to gather, so that the SDK's batch processors keep up. Setting
// this option, even to 1 s, turns that exception off.
func WithAnswerWait(d time.Duration) Option {
	return func(s *config.Settings) { s.AnswerWait, s.QuickFullBatches = positive(s, "WithAnswerWait", d), false }
}

// WithFlushPatience sets how long ForceFlush and Shutdown go on without
// progress. The default is 10 s, or 5 s if the exporter has never been able to connect.
func WithFlushPatience(d time.Duration) Option {
	return func(s *config.Settings) { s.FlushPatience = positive(s, "WithFlushPatience", d) }
}

// WithQueueBytes bounds the queue in memory, in the bytes that it really holds:
// a backlog is compressed, and each batch has some overhead. The oldest batches
// are dropped first. The default is 32 MiB, or 8 MiB for metrics.
//
// With a spool, it bounds the data that waits in memory while the disk cannot be
// written.
func WithQueueBytes(n int) Option {
	return func(s *config.Settings) { s.Store.QueueBytes = int64(positive(s, "WithQueueBytes", n)) }
}

// WithoutQueue keeps a batch only while its export call lasts, as the official
// exporters do. The call retries until its context ends or [WithTimeout] has
// passed, and then drops the batch and says so.
func WithoutQueue() Option {
	return func(s *config.Settings) { s.NoQueue = true }
}

// WithMaxAge drops a batch that has waited for d. The default is 1 hour, or 24
// with a spool.
func WithMaxAge(d time.Duration) Option {
	return func(s *config.Settings) { s.Store.MaxAge = positive(s, "WithMaxAge", d) }
}

// WithSpool keeps the queue on disk, so that it survives a crash or a restart.
// Once an export call has returned nil, its batch is delivered or on disk.
// Each signal uses its own directory inside dir, which is created if need be.
// A second exporter of the signal there fails with [ErrSpoolLocked]; see
// [WithSharedSpool].
//
// Directories have mode 0700 and files 0600. On Windows they inherit the access
// list of dir.
func WithSpool(dir string) Option {
	return func(s *config.Settings) { s.SetSpool(dir, false, &s.Problems) }
}

// WithSpoolBytes bounds each signal's spool. The oldest batches are dropped
// first. The default is 1 GiB. While a file is being compacted, its copy of up to
// 3 MiB is on top of the limit.
func WithSpoolBytes(n int64) Option {
	return func(s *config.Settings) { s.Store.SpoolBytes = positive(s, "WithSpoolBytes", n) }
}

// WithoutSplitting sends each batch as exactly one request. By default, and
// beyond what OTLP specifies, a batch that is too large for the backend or
// the link is sent in parts, and small batches in a backlog share a request.
func WithoutSplitting() Option {
	return func(s *config.Settings) { s.Schedule.Split = false }
}

// WithName names the exporter in its spans, metrics, status and errors. The
// default is "otlp.export.traces", or the like for the other signals.
//
// Given to [WithFallback], it names that destination. With [WithSharedSpool] and
// credentials that cannot be hashed, such as those of [WithHeaderFunc], a process
// takes over only data that the same program wrote under the same name.
func WithName(name string) Option {
	return func(s *config.Settings) { s.Source.Name = strings.TrimSpace(name) }
}

// WithTracerProvider records the exporter's own spans with tp, which may be
// the provider that it exports for. The default is the global provider,
// whenever that is set.
func WithTracerProvider(tp trace.TracerProvider) Option {
	return func(s *config.Settings) { s.Source.Tracer = record.NewTracer(tp) }
}

// WithMeterProvider records the exporter's own metrics with mp. The default is
// the global provider, whenever that is set.
func WithMeterProvider(mp metric.MeterProvider) Option {
	return func(s *config.Settings) { s.Source.Meter = record.NewMeter(mp) }
}

// WithoutSuccessSpans records no spans for batches that are delivered whole at the
// first attempt, so that the page and span processors do not see them either.
func WithoutSuccessSpans() Option {
	return func(s *config.Settings) { s.Source.Quiet = true }
}

func positive[T int | int64 | time.Duration](s *config.Settings, option string, v T) T {
	if v <= 0 {
		s.Fail(option, fmt.Errorf("want more than zero, got %v", v))
	}
	return v
}
