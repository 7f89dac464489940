package record

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/telemetry"
)

// Call records one call and its attempts, which must not overlap. Times are
// passed in, so that a call can be recorded after the fact; the zero time
// means now. A Call is not safe for concurrent use.
//
// Set the exported fields, call Begin, then BeginAttempt and EndAttempt for
// each attempt, then End.
type Call struct {
	Source *Source
	// MaxAttempts is the policy's limit, or zero for none.
	MaxAttempts int
	// Untraced keeps the metrics and leaves out the spans.
	Untraced bool

	ctx           context.Context
	tracer        trace.Tracer
	span, attempt trace.Span // nil until started
	start         time.Time
	attempts      int
	failed        bool
	// notable says that Source.Quiet would not leave out the spans.
	notable bool

	// spanDeferred says that the present attempt has no span yet, because
	// Source.Quiet records it only if it fails. It began at attemptStart or, if
	// that is zero, at attemptOffset after epoch.
	spanDeferred  bool
	attemptStart  time.Time
	attemptOffset time.Duration
}

// epoch lets a call without spans note its start with time.Since, which reads
// only the monotonic clock; time.Now reads the wall clock too. Reading clocks is
// the most expensive part of such a call.
var epoch = time.Now()

// Wait is the pause after a failure: Curve is the policy's delay, and Chosen is
// what is waited once hints and jitter apply. Its zero value is no pause.
type Wait struct {
	Curve, Chosen time.Duration
	Source        telemetry.WaitSource
}

// Result is how an attempt ended.
type Result struct {
	Err  error
	At   time.Time
	Wait Wait
	// Attributes are the protocol's, such as its status code.
	Attributes []attribute.KeyValue
}

// Begin starts the call as a child of the span in ctx.
func (c *Call) Begin(ctx context.Context, at time.Time) {
	c.ctx, c.start = ctx, at
	if !c.Source.Quiet {
		c.startSpan()
	}
}

// Context returns a context that holds the call's span, if it has one yet.
func (c *Call) Context() context.Context { return c.ctx }

// BeginAttempt starts the next attempt and returns the context for its work.
func (c *Call) BeginAttempt(at time.Time) context.Context {
	c.attempts++
	if c.span != nil {
		return c.startAttemptSpan(at)
	}
	c.spanDeferred, c.attemptStart = true, at
	if at.IsZero() {
		c.attemptOffset = time.Since(epoch)
	}
	return c.ctx
}

// StartDeferredSpans says that the call is not routine, and starts the spans that
// Source.Quiet has put off, with their true start times. EndAttempt does so on a
// failure; call it earlier to link to the call's span.
func (c *Call) StartDeferredSpans() {
	c.notable = true
	if c.span != nil || c.Untraced {
		return
	}
	if c.spanDeferred && c.attemptStart.IsZero() {
		now := time.Now()
		c.attemptStart = now.Add(c.attemptOffset - now.Sub(epoch))
	}
	c.start = cmp.Or(c.start, c.attemptStart)
	c.startSpan()
	if c.spanDeferred {
		c.startAttemptSpan(c.attemptStart)
	}
}

// Recording reports whether attributes for the present attempt would be kept.
func (c *Call) Recording() bool { return c.attempt != nil && c.attempt.IsRecording() }

// EndAttempt ends the present attempt.
func (c *Call) EndAttempt(r *Result) {
	c.countAttempt(r)
	if r.Err != nil {
		c.failed = true
		c.StartDeferredSpans()
	}
	c.spanDeferred = false
	if c.attempt == nil {
		return
	}
	if c.attempt.IsRecording() {
		c.attempt.SetAttributes(r.Attributes...)
		if w := r.Wait; w.Source != "" {
			c.attempt.SetAttributes(
				telemetry.DelayKey.Float64(milliseconds(w.Curve)),
				telemetry.WaitKey.Float64(milliseconds(w.Chosen)),
				telemetry.WaitSourceKey.String(string(w.Source)))
		}
	}
	c.endSpan(c.attempt, r.Err, r.At)
	c.attempt = nil
}

// End ends the call. OutcomeOK becomes OutcomeRecovered if an attempt failed.
// The span has an error status only if err is not nil.
func (c *Call) End(outcome telemetry.Outcome, err error, at time.Time, more ...attribute.KeyValue) {
	if outcome != telemetry.OutcomeOK {
		c.StartDeferredSpans()
	} else if c.failed {
		outcome = telemetry.OutcomeRecovered
	}
	if c.span == nil {
		return
	}
	if c.span.IsRecording() {
		c.span.SetAttributes(append([]attribute.KeyValue{
			telemetry.OutcomeKey.String(string(outcome)),
			telemetry.AttemptsKey.Int(c.attempts),
		}, more...)...)
	}
	c.endSpan(c.span, err, at)
}

func (c *Call) startSpan() {
	if c.Untraced {
		return
	}
	c.tracer = c.Source.tracer()
	if c.start.IsZero() && len(c.Source.Attributes) == 0 {
		c.ctx, c.span = c.tracer.Start(c.ctx, c.Source.Name, c.cachedOptions().call...)
	} else {
		c.ctx, c.span = c.tracer.Start(c.ctx, c.Source.Name, c.callOptions(c.start)...)
	}
}

func (c *Call) callOptions(at time.Time) []trace.SpanStartOption {
	if c.MaxAttempts == 0 {
		return startOptions(at, c.Source.spanAttributes())
	}
	return startOptions(at, c.Source.spanAttributes(telemetry.MaxAttemptsKey.Int(c.MaxAttempts)))
}

func (c *Call) startAttemptSpan(at time.Time) (ctx context.Context) {
	if c.attempts == 1 && at.IsZero() && len(c.Source.Attributes) == 0 {
		ctx, c.attempt = c.tracer.Start(c.ctx, telemetry.AttemptSpan, c.cachedOptions().firstAttempt...)
	} else {
		ctx, c.attempt = c.tracer.Start(c.ctx, telemetry.AttemptSpan, c.attemptOptions(at, c.attempts)...)
	}
	return ctx
}

func (c *Call) attemptOptions(at time.Time, n int) []trace.SpanStartOption {
	return startOptions(at, c.Source.spanAttributes(telemetry.AttemptKey.Int(n)))
}

func startOptions(at time.Time, attrs []attribute.KeyValue) []trace.SpanStartOption {
	if at.IsZero() {
		return []trace.SpanStartOption{trace.WithAttributes(attrs...)}
	}
	return []trace.SpanStartOption{trace.WithAttributes(attrs...), trace.WithTimestamp(at)}
}

func (c *Call) endSpan(span trace.Span, err error, at time.Time) {
	if !c.notable && c.Source.Component == telemetry.ComponentExporter {
		span.SetAttributes(telemetry.RoutineKey.Bool(true))
	}
	endSpan(span, err, at)
}

func endSpan(span trace.Span, err error, at time.Time) {
	if err != nil && span.IsRecording() {
		span.SetAttributes(errorType(err))
		span.SetStatus(codes.Error, Message(err))
	}
	if at.IsZero() {
		span.End()
	} else {
		span.End(trace.WithTimestamp(at))
	}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
