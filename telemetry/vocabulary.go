// Package telemetry is the vocabulary of holdfast's spans and of the status
// that its components report. Use it to query or assert on what was recorded.
//
// A call span is named for its operation and covers every attempt and wait. Its
// children, named [AttemptSpan], each cover one attempt. A root span named
// [TransitionSpan] marks a breaker's change of state and links to the call that
// caused it. An exporter also records each change of destination ([SwitchSpan]) and
// its losses ([GapName]).
//
// A [Reporter] gives its present [Status], which needs no backend.
//
// The package imports only the OpenTelemetry API.
package telemetry

import "go.opentelemetry.io/otel/attribute"

// ScopeName is the instrumentation scope of all holdfast spans and metrics.
const ScopeName = "github.com/holdfast/holdfast"

// Names of the spans that are not named for an operation.
const (
	AttemptSpan    = "retry.attempt"
	TransitionSpan = "breaker.transition"
	// SwitchSpan marks an exporter's change of destination.
	SwitchSpan = "destination.switch"
	// ConnectionSpan covers one connection of tcp.Serve.
	ConnectionSpan = "tcp.connection"
)

// Attributes that every holdfast span has from its start, so that samplers
// can see them.
const (
	// NameKey is the name given with WithName, or the component's default.
	NameKey = attribute.Key("holdfast.name")
	// ComponentKey holds a [Component].
	ComponentKey = attribute.Key("holdfast.component")
)

// Attributes of a call span.
const (
	// OutcomeKey holds an [Outcome].
	OutcomeKey = attribute.Key("holdfast.retry.outcome")
	// AttemptsKey is the number of attempts made.
	AttemptsKey = attribute.Key("holdfast.retry.attempts")
	// MaxAttemptsKey is the policy's limit. It is absent if there is none.
	MaxAttemptsKey = attribute.Key("holdfast.retry.max_attempts")
	// ItemsKey is the number of spans, data points or log records in an
	// exporter's batch.
	ItemsKey = attribute.Key("holdfast.export.items")
	// LostKey is how many of those items were rejected or dropped. It is
	// absent if none was.
	LostKey = attribute.Key("holdfast.export.lost")
	// LossMessageKey says why they were, if the span has no error status to say
	// so, as after a partial success.
	LossMessageKey = attribute.Key("holdfast.export.loss_message")
)

// Attributes of an attempt span. DelayKey, WaitKey and WaitSourceKey describe
// the wait that follows the attempt, and are absent if none does.
const (
	// AttemptKey is the attempt's number, from 1.
	AttemptKey = attribute.Key("holdfast.retry.attempt")
	// RemainingKey is how many more failures an accept loop can take; it
	// gives up at 0. It is absent if the loop never gives up.
	RemainingKey = attribute.Key("holdfast.retry.remaining")
	// DelayKey is the policy's delay, in milliseconds.
	DelayKey = attribute.Key("holdfast.retry.delay_ms")
	// WaitKey is the wait that was chosen, in milliseconds.
	WaitKey = attribute.Key("holdfast.retry.wait_ms")
	// WaitSourceKey holds a [WaitSource].
	WaitSourceKey = attribute.Key("holdfast.retry.wait_source")
)

// RoutineKey is true on an exporter's call and attempt spans if they ended before the
// batch had met a failure, a loss or a breaker's transition. By default, holdfast's
// exporters do not send such spans to the backend.
const RoutineKey = attribute.Key("holdfast.export.routine")

// Attributes of a transition span.
const (
	// FromKey and ToKey hold [StateClosed], [StateOpen] or [StateHalfOpen].
	FromKey = attribute.Key("holdfast.breaker.from")
	ToKey   = attribute.Key("holdfast.breaker.to")
	// ReasonKey is one of "failures", "failure_rate", "cooled_down", "flush",
	// "probe_succeeded", "probe_failed" and "probe_timed_out".
	ReasonKey = attribute.Key("holdfast.breaker.reason")
	// CauseKey is the failure that opened the breaker, in words and without secrets.
	// The span then has that failure's error.type too.
	CauseKey = attribute.Key("holdfast.breaker.cause")
	// OpenForKey is how long a breaker that has opened will refuse calls, in milliseconds.
	OpenForKey = attribute.Key("holdfast.breaker.open_for_ms")
)

// Attributes of an exporter that has fallbacks.
const (
	// DestinationKey names where an attempt went, or where a switch leads:
	// "primary", "fallback", "fallback-2" and so on, or a name given with WithName.
	DestinationKey = attribute.Key("holdfast.export.destination")
	// SwitchFromKey names the destination that a switch leaves.
	SwitchFromKey = attribute.Key("holdfast.switch.from")
	// SwitchReasonKey is "failing", "throttled" or "recovered".
	SwitchReasonKey = attribute.Key("holdfast.switch.reason")
	// SwitchCauseKey is the latest failure of the destination that a switch leaves, if that
	// is why. The span then has that failure's error.type too.
	SwitchCauseKey = attribute.Key("holdfast.switch.cause")
)

// RefusedByKey is set on the application's own request span when middleware
// turns the request away. It holds [ComponentLimiter], [ComponentBreaker] or
// [ComponentBulkhead].
const RefusedByKey = attribute.Key("holdfast.refused_by")

// Component is the part of holdfast that a span or a [Status] comes from.
type Component string

// The components.
const (
	ComponentRetry      Component = "retry"
	ComponentLimiter    Component = "limiter"
	ComponentBreaker    Component = "breaker"
	ComponentBulkhead   Component = "bulkhead"
	ComponentBudget     Component = "budget"
	ComponentExporter   Component = "exporter"
	ComponentListener   Component = "listener"
	ComponentDialer     Component = "dialer"
	ComponentConnection Component = "connection"
	ComponentHTTP       Component = "http"
	ComponentGRPC       Component = "grpc"
)

// Outcome says how a call ended.
type Outcome string

// The outcomes.
const (
	// OutcomeOK is a success at the first attempt.
	OutcomeOK Outcome = "ok"
	// OutcomeRecovered is a success after a failure.
	OutcomeRecovered Outcome = "recovered"
	// OutcomeExhausted means that the attempts ran out, or that the server
	// asked for a longer wait than the caller allows.
	OutcomeExhausted Outcome = "exhausted"
	// OutcomePermanent is a failure that retrying would not fix.
	OutcomePermanent Outcome = "permanent"
	// OutcomeCanceled means that the caller left, or that its deadline left
	// no room for another attempt.
	OutcomeCanceled Outcome = "canceled"
	// OutcomeRefused means that an open breaker stopped the call.
	OutcomeRefused Outcome = "refused"
	// OutcomeOverBudget means that a retry budget had no retry left for the call.
	OutcomeOverBudget Outcome = "over_budget"
	// OutcomeDropped means that an exporter discarded the batch.
	OutcomeDropped Outcome = "dropped"
)

// WaitSource says what chose the length of a wait.
type WaitSource string

// The sources of a wait.
const (
	WaitCurve   WaitSource = "curve"
	WaitServer  WaitSource = "server"
	WaitBreaker WaitSource = "breaker"
)
