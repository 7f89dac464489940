// Package option holds the settings that a resilience.Option writes to, and the
// options that only holdfast's own transports may use.
package option

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/budget"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
)

// Settings configure a call, a limiter, a breaker or a bulkhead.
type Settings struct {
	Source record.Source
	// BreakerConfig is for a new breaker. A call uses only its IsFailure.
	BreakerConfig breaker.Config
	// MaxWait is for a new bulkhead.
	MaxWait time.Duration

	Breaker         *breaker.Breaker
	Budget          *budget.Budget
	HintCeiling     time.Duration
	OnRetry         func(attempt int, err error, wait time.Duration)
	Protocol        Protocol
	EarlierFailures int
	Jitter          bool
}

// Protocol is what a transport knows about the latest attempt of one call.
type Protocol interface {
	// AttemptAttributes returns attributes for the attempt's span, such as a
	// status code. It is called only if that span is recording. A transport
	// cannot set them itself, because under WithoutSuccessSpans the first
	// attempt gets its span only once it has failed.
	AttemptAttributes() []attribute.KeyValue
	// BreakerResult says what the attempt's error shows about the dependency.
	// A WithFailureIf overrides the result, unless it is final.
	BreakerResult(err error) (result circuit.Result, final bool)
}

// A PermitKeeper is a [Protocol] whose responses go on arriving after the attempt.
type PermitKeeper interface {
	// UsePermit is called before each attempt, which may pause the permit.
	UsePermit(breaker.Permit)
	// KeepPermit is called in place of reporting a success to the breaker. It
	// must report once the rest of the response has arrived.
	KeepPermit(breaker.Permit)
}

// WithProtocol lets p describe each attempt of a call.
func WithProtocol(p Protocol) func(*Settings) {
	return func(s *Settings) { s.Protocol = p }
}

// WithProviders records a call with the tracer and the meter of source.
func WithProviders(source *record.Source) func(*Settings) {
	return func(s *Settings) { s.Source.Tracer, s.Source.Meter = source.Tracer, source.Meter }
}

// WithEarlierFailures starts a call's backoff as if it had already failed n times.
func WithEarlierFailures(n int) func(*Settings) {
	return func(s *Settings) { s.EarlierFailures = n }
}

// WithJitter is the option that lengthens each wait of a call at random.
func WithJitter(s *Settings) { s.Jitter = true }

// WithoutStateGauge is the option for a breaker that shares its name with others,
// whose states would overwrite each other in the gauge.
func WithoutStateGauge(s *Settings) { s.BreakerConfig.NoStateGauge = true }
