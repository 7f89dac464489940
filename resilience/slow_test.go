package resilience_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
)

// stuck does not return for an hour, whatever its context says.
func stuck(context.Context) error { time.Sleep(time.Hour); return nil }

func TestSlowCallsOpenABreakerForEveryUser(t *testing.T) {
	for name, call := range map[string]func(context.Context, *resilience.Breaker){
		"Do":    func(ctx context.Context, b *resilience.Breaker) { _ = b.Do(ctx, stuck) },
		"Allow": func(ctx context.Context, b *resilience.Breaker) { _, _ = b.Allow(ctx) },
		"Attempt": func(ctx context.Context, b *resilience.Breaker) {
			_, _ = resilience.Attempt(ctx, resilience.Tries(1), func(ctx context.Context) (int, error) { return 0, stuck(ctx) }, resilience.WithBreaker(b))
		},
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				rec, began := spantest.New(), time.Now()
				b := resilience.NewBreaker(3, 10*time.Second, resilience.WithSlowCalls(time.Second),
					resilience.WithFailureIf(func(error) bool { return false }), resilience.WithTracerProvider(rec.TracerProvider))
				ctx, span := rec.TracerProvider.Tracer("test").Start(t.Context(), "request")
				for range 3 {
					go call(ctx, b)
				}
				time.Sleep(999 * ms)
				check.Equal(t, "state just in time", b.State(), resilience.Closed)
				time.Sleep(2001 * ms)
				check.Equal(t, "time left open", b.RetryAfter(), 8*time.Second)
				check.Equal(t, "error", b.Status().LastErrorType, "slow_call")
				check.ErrorIs(t, b.Do(t.Context(), succeed), resilience.ErrOpen)

				opened := rec.Transitions()[0]
				check.Equal(t, "opened at", opened.StartTime().Sub(began), time.Second)
				check.Equal(t, "linked trace", opened.Links()[0].SpanContext.TraceID(), span.SpanContext().TraceID())
				time.Sleep(time.Hour)
			})
		})
	}
}

func TestASlowCallCountsOnce(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		b := resilience.NewBreaker(9, time.Hour, resilience.WithSlowCalls(time.Second))
		for _, step := range []struct {
			took     time.Duration
			err      error
			failures int
		}{
			{2 * time.Second, nil, 1}, {2 * time.Second, io.EOF, 2}, {2 * time.Second, context.Canceled, 3},
			{ms, context.Canceled, 3}, {ms, io.EOF, 4}, {ms, nil, 0},
		} {
			_ = b.Do(t.Context(), func(context.Context) error { time.Sleep(step.took); return step.err })
			time.Sleep(time.Minute)
			check.Equal(t, fmt.Sprint("failures after ", step.took, step.err), b.Status().Failures, step.failures)
		}
	})
}

func TestASlowProbeHasFailed(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		b := resilience.NewBreaker(1, time.Minute, resilience.WithSlowCalls(time.Second))
		_ = b.Do(t.Context(), fail)
		time.Sleep(time.Minute)
		probe, err := b.Allow(t.Context())
		check.NoError(t, err)
		time.Sleep(2 * time.Second)
		probe.Report(nil)
		check.Equal(t, "time left open", b.RetryAfter(), 59*time.Second)
	})
}
