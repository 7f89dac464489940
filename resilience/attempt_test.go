package resilience_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

var (
	errFlaky = errors.New("flaky")
	errFatal = errors.New("fatal")
	errLeft  = errors.New("the user left")
)

func notFatal(err error) bool { return !errors.Is(err, errFatal) }

func recordedIn(r *spantest.Recording, opts ...resilience.Option) []resilience.Option {
	return append(opts, resilience.WithTracerProvider(r.TracerProvider), resilience.WithMeterProvider(r.MeterProvider))
}

// failing returns an operation that fails with errs in turn and then succeeds.
// Its value is the attempt's number.
func failing(errs ...error) func(context.Context) (int, error) {
	n := 0
	return func(context.Context) (int, error) {
		if n++; n <= len(errs) {
			return n, errs[n-1]
		}
		return n, nil
	}
}

func TestAttemptTimelines(t *testing.T) {
	hint := func(d time.Duration) error { return fmt.Errorf("wrapped: %w", resilience.RetryAfter(errFlaky, d)) }
	always := []error{errFlaky, errFlaky, errFlaky, errFlaky}
	for name, tc := range map[string]struct {
		errs               []error
		cancelAt, deadline time.Duration
		tripAfter          int
		openFor            time.Duration

		attempts int
		elapsed  time.Duration
		sources  []string
		outcome  telemetry.Outcome
		matches  []error
	}{
		"ok":        {attempts: 1, sources: []string{""}, outcome: "ok"},
		"recovered": {errs: always[:3], attempts: 4, elapsed: 600 * ms, sources: []string{"curve", "curve", "curve", ""}, outcome: "recovered"},
		"exhausted": {errs: always, attempts: 4, elapsed: 600 * ms, outcome: "exhausted", matches: []error{resilience.ErrExhausted, errFlaky}},
		"permanent": {errs: []error{errFlaky, errFatal}, attempts: 2, elapsed: 100 * ms, outcome: "permanent", matches: []error{errFatal}},
		"hints never shorten the curve": {
			errs: []error{hint(5 * time.Second), hint(ms), hint(-1)}, attempts: 4, elapsed: 5500 * ms,
			sources: []string{"server", "curve", "curve", ""}, outcome: "recovered",
		},
		"a hint past the ceiling": {errs: []error{hint(time.Hour)}, attempts: 1, outcome: "exhausted", matches: []error{resilience.ErrExhausted, errFlaky}},
		"canceled during a wait": {
			errs: always, cancelAt: 150 * ms, attempts: 2, elapsed: 150 * ms,
			outcome: "canceled", matches: []error{context.Canceled, errLeft, errFlaky},
		},
		"a wait would pass the deadline": {
			errs: always, deadline: 300 * ms, attempts: 2, elapsed: 100 * ms,
			sources: []string{"curve", ""}, outcome: "canceled", matches: []error{context.DeadlineExceeded, errFlaky},
		},
		"the deadline has passed": {deadline: -1, outcome: "canceled", matches: []error{context.DeadlineExceeded}},
		"the breaker opens": {
			errs: always, tripAfter: 2, openFor: time.Second, attempts: 2, elapsed: 100 * ms,
			outcome: "refused", matches: []error{resilience.ErrOpen, errFlaky},
		},
		"the breaker is ready again in time": {errs: always[:2], tripAfter: 1, openFor: 100 * ms, attempts: 3, elapsed: 300 * ms, outcome: "recovered"},
	} {
		for _, quiet := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/quiet=", quiet), func(t *testing.T) {
				check.InBubble(t, func(t *testing.T) {
					began, r := time.Now(), spantest.New()
					opts := recordedIn(r, resilience.WithName("fetch"))
					ctx, cancel := context.WithCancelCause(t.Context())
					defer cancel(nil)
					if tc.cancelAt != 0 {
						time.AfterFunc(tc.cancelAt, func() { cancel(errLeft) })
					}
					if tc.deadline != 0 {
						var stop context.CancelFunc
						ctx, stop = context.WithTimeout(ctx, tc.deadline)
						defer stop()
					}
					if tc.tripAfter != 0 {
						opts = append(opts, resilience.WithBreaker(resilience.NewBreaker(tc.tripAfter, tc.openFor)))
					}
					if quiet {
						opts = append(opts, resilience.WithoutSuccessSpans())
					}

					n, err := resilience.AttemptIf(ctx, resilience.Tries(4).Cap(300*ms), failing(tc.errs...), notFatal, opts...)
					check.Equal(t, "attempts", n, tc.attempts)
					check.Equal(t, "elapsed", time.Since(began), tc.elapsed)
					check.Equal(t, "failed", err != nil, tc.matches != nil)
					check.ErrorIs(t, err, tc.matches...)
					check.Equal(t, "attempts counted", r.Metric(t, "holdfast.retry.attempts", telemetry.NameKey.String("fetch")), int64(tc.attempts))
					if quiet && tc.outcome == telemetry.OutcomeOK {
						check.Equal(t, "spans", len(r.Started()), 0)
						return
					}

					call := r.Calls()[0]
					check.Equal(t, "call", []any{call.Name(), r.Calls().Strings(telemetry.OutcomeKey), spantest.Attr(call, telemetry.AttemptsKey).AsInt64(), call.Status().Code == codes.Error},
						[]any{"fetch", []string{string(tc.outcome)}, int64(tc.attempts), err != nil})
					check.Equal(t, "its time", []time.Time{call.StartTime(), call.EndTime()}, []time.Time{began, time.Now()})
					check.Equal(t, "attempt spans", len(r.Attempts()), tc.attempts)
					for i, attempt := range r.Attempts() {
						check.Equal(t, "attempt", []any{attempt.Name(), attempt.Parent(), spantest.Attr(attempt, telemetry.AttemptKey).AsInt64()},
							[]any{"retry.attempt", call.SpanContext(), int64(i + 1)})
					}
					if tc.sources != nil {
						check.Equal(t, "sources", r.Attempts().Strings(telemetry.WaitSourceKey), tc.sources)
					}
				})
			})
		}
	}
}

func TestAnAttemptsSpanEndsBeforeItsWait(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := spantest.New()
		var inside trace.SpanContext
		var notified []any
		op := func(ctx context.Context) (int, error) {
			inside = trace.SpanContextFromContext(ctx)
			time.Sleep(3 * ms)
			return 0, resilience.RetryAfter(&url.Error{Op: "Get", URL: "https://me:hunter22@host/path?key=hunter22", Err: context.DeadlineExceeded}, time.Second)
		}
		onRetry := resilience.WithOnRetry(func(attempt int, _ error, wait time.Duration) { notified = []any{attempt, wait, len(r.Attempts())} })
		_, _ = resilience.Attempt(t.Context(), resilience.Tries(2), op, recordedIn(r, onRetry, resilience.WithAttributes(attribute.String("shard", "7")))...)

		check.Equal(t, "notified", notified, []any{1, time.Second, 1})
		first := r.Attempts()[:1]
		check.Equal(t, "length", first[0].EndTime().Sub(first[0].StartTime()), 3*ms)
		check.Equal(t, "delay and wait", append(first.Durations(telemetry.DelayKey), first.Durations(telemetry.WaitKey)...), []time.Duration{100 * ms, time.Second})
		check.Equal(t, "attributes", append(first.Strings(semconv.ErrorTypeKey), first.Strings("shard")...), []string{"timeout", "7"})
		check.Equal(t, "message", first[0].Status().Description, `Get "https://host/path": context deadline exceeded`)
		check.Equal(t, "the operation's parent", inside, r.Attempts()[1].SpanContext())
		check.Equal(t, "waits counted", r.Metric(t, "holdfast.retry.wait", telemetry.WaitSourceKey.String("server")), 1)
	})
}

// abnormally runs f, which panics or exits, and returns what it panicked with.
func abnormally(t *testing.T, f func()) (value any) {
	var wg sync.WaitGroup
	wg.Go(func() {
		defer func() { value = recover() }()
		f()
		t.Error("it returned")
	})
	wg.Wait()
	return value
}

var abnormalEnds = map[any]func(){"boom": func() { panic("boom") }, nil: runtime.Goexit}

func TestAnOperationThatPanicsOrExits(t *testing.T) {
	for want, end := range abnormalEnds {
		r, breaker := spantest.New(), resilience.NewBreaker(1, time.Hour)
		check.Equal(t, "panic", abnormally(t, func() {
			_, _ = resilience.Attempt(t.Context(), resilience.Forever(), func(context.Context) (int, error) {
				end()
				return 0, nil
			}, recordedIn(r, resilience.WithBreaker(breaker))...)
		}), want)
		check.Equal(t, "error types", spantest.Spans(r.Ended()).Strings(semconv.ErrorTypeKey), []string{"panic", "panic"})
		check.Equal(t, "breaker", breaker.State(), resilience.Open)
	}
}

func TestWhatAGuardedCallCountsAsAFailure(t *testing.T) {
	deadline := errors.Join(errFatal, context.DeadlineExceeded)
	for _, tc := range []struct {
		err       error
		isFailure func(error) bool
		want      int // failures, after one before
	}{
		{errFlaky, nil, 2}, {errFatal, nil, 0}, {deadline, nil, 2}, {context.Canceled, nil, 1},
		{errFatal, func(error) bool { return true }, 2}, {errFlaky, func(error) bool { return false }, 0},
	} {
		breaker := new(resilience.Breaker)
		_ = breaker.Do(t.Context(), fail)
		_, _ = resilience.AttemptIf(t.Context(), resilience.Tries(1), failing(tc.err), notFatal, resilience.WithBreaker(breaker), resilience.WithFailureIf(tc.isFailure))
		check.Equal(t, fmt.Sprint("after ", tc.err), breaker.Status().Failures, tc.want)
	}
}

func TestGlobalProvidersThatAreSetLater(t *testing.T) {
	breaker, limiter := resilience.NewBreaker(1, time.Hour), resilience.NewLimiter(0, 0)
	_, _ = resilience.Attempt(t.Context(), resilience.Tries(1), failing())
	r := spantest.New()
	otel.SetTracerProvider(r.TracerProvider)
	otel.SetMeterProvider(r.MeterProvider)
	defer otel.SetTracerProvider(tracenoop.NewTracerProvider())
	defer otel.SetMeterProvider(metricnoop.NewMeterProvider())

	_, _ = resilience.Attempt(t.Context(), resilience.Tries(1), failing(errFlaky), resilience.WithBreaker(breaker))
	limiter.Allow()
	check.Equal(t, "link", r.Transitions()[0].Links()[0].SpanContext, r.Calls()[0].SpanContext())
	check.Equal(t, "metrics", []int64{r.Metric(t, "holdfast.breaker.state"), r.Metric(t, "holdfast.refusals")}, []int64{1, 1})
}

func TestManyNamesKeepTheirOwnAttributes(t *testing.T) {
	r := spantest.New()
	var names, limits []string
	for i := range 600 {
		name, tries := fmt.Sprint("call ", i%300), 1+i%7
		_, _ = resilience.Attempt(t.Context(), resilience.Tries(tries), failing(), recordedIn(r, resilience.WithName(name))...)
		names, limits = append(names, name), append(limits, fmt.Sprint(tries))
	}
	check.Equal(t, "names", r.Attempts().Strings(telemetry.NameKey), names)
	check.Equal(t, "limits", r.Calls().Strings(telemetry.MaxAttemptsKey), limits)
	check.Equal(t, "one name's attempts", r.Metric(t, "holdfast.retry.attempts", telemetry.NameKey.String("call 7")), 2)
}

// quote is a user's result type, with a method that panics on a nil receiver.
type quote struct{ attrs []attribute.KeyValue }

func (q *quote) AttemptAttributes() []attribute.KeyValue { return q.attrs }

func TestResultsAreNeverInspected(t *testing.T) {
	const key = attribute.Key("from.result")
	r := spantest.New()
	for _, result := range []*quote{nil, {[]attribute.KeyValue{key.Bool(true)}}} {
		for _, opErr := range []error{nil, errFlaky} {
			op := func(context.Context) (*quote, error) { return result, opErr }
			got, err := resilience.Attempt(t.Context(), resilience.Tries(1), op, recordedIn(r)...)
			check.ErrorIs(t, err, opErr)
			check.Equal(t, "the result is returned", got == result, true)
		}
	}
	check.Equal(t, "attributes from results", r.Attempts().Strings(key), []string{"", "", "", ""})
}

func TestSuccessAllocatesNothing(t *testing.T) {
	ctx, breaker, limiter, dry := t.Context(), resilience.NewBreaker(5, time.Second), resilience.NewLimiter(1e9, 1e6), resilience.NewLimiter(0, 0)
	op, opts := failing(), recordedIn(spantest.New(), resilience.WithoutSuccessSpans(), resilience.WithBreaker(breaker))
	check.Equal(t, "allocations", testing.AllocsPerRun(100, func() {
		_, _ = resilience.Attempt(ctx, resilience.Tries(3), op, opts...)
		_ = breaker.Do(ctx, succeed)
		limiter.Allow()
		dry.Allow()
	}), 0)
}
