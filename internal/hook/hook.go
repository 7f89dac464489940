// Package hook holds the options of package resilience that are only for
// holdfast's own transports.
//
// They are declared here to stay out of the public API. Package resilience
// assigns them, since only it can build an Option, and each result is a
// resilience.Option. It is typed any because resilience imports this package.
package hook

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
)

// Protocol is what a transport knows about the latest attempt of one call.
//
// If it also has a method KeepPermit(resilience.Permit), an attempt that
// succeeds is not reported to the breaker. That method gets the permit, to
// report once the rest of the answer has arrived.
type Protocol interface {
	// AttemptAttributes returns attributes for the attempt's span, such as a
	// status code. It is called only if that span is recording. A transport
	// cannot set them itself, because under WithoutSuccessSpans the first
	// attempt gets its span only once it has failed.
	AttemptAttributes() []attribute.KeyValue
	// BreakerResult says what the attempt's error shows about the dependency.
	// A WithFailureIf overrides any answer but circuit.Unknown.
	BreakerResult(err error) circuit.Result
}

var (
	// WithProtocol lets p describe each attempt of a call.
	WithProtocol func(p Protocol) any
	// WithProviders records a call with the tracer and the meter of source.
	WithProviders func(source *record.Source) any
	// WithJitter lengthens each wait of a call at random.
	WithJitter func() any
	// WithEarlierFailures starts a call n failures along its policy's curve.
	WithEarlierFailures func(n int) any
	// WithoutStateGauge is for a breaker that shares its name with others, whose
	// states would overwrite each other in the gauge.
	WithoutStateGauge func() any
)
