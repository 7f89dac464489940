package resilience_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return errFlaky }

// halfOpen returns a breaker that is ready for its probe.
func halfOpen(opts ...resilience.Option) *resilience.Breaker {
	b := resilience.NewBreaker(1, time.Second, opts...)
	_ = b.Do(context.Background(), fail)
	time.Sleep(time.Second)
	return b
}

func allow(ctx context.Context, t *testing.T, b *resilience.Breaker) resilience.Permit {
	t.Helper()
	permit, err := b.Allow(ctx)
	check.NoError(t, err)
	return permit
}

func TestBreakerTimeline(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r, began := spantest.New(), time.Now()
		b := resilience.NewBreaker(2, 10*time.Second, recordedIn(r, resilience.WithName("db"))...)
		ctx, request := r.TracerProvider.Tracer("app").Start(t.Context(), "request")
		for i, step := range []struct {
			after time.Duration
			op    func(context.Context) error
			err   error
			state resilience.State
		}{
			{0, fail, errFlaky, resilience.Closed},
			{0, succeed, nil, resilience.Closed},
			{time.Second, fail, errFlaky, resilience.Closed},
			{0, fail, errFlaky, resilience.Open},
			{10*time.Second - 1, succeed, resilience.ErrOpen, resilience.Open},
			{1, fail, errFlaky, resilience.Open},
			{10 * time.Second, succeed, nil, resilience.Closed},
			{0, fail, errFlaky, resilience.Closed},
		} {
			time.Sleep(step.after)
			if err := b.Do(ctx, step.op); !errors.Is(err, step.err) || b.State() != step.state {
				t.Errorf("step %d: got %v and %v, want %v and %v", i, err, b.State(), step.err, step.state)
			}
			if i == 5 {
				check.Equal(t, "status", b.Status(), telemetry.Status{
					Name: "db", Component: "breaker", State: "open", Since: began.Add(time.Second), Failures: 3, MaxFailures: 2,
					LastError: "flaky", LastErrorType: "*errors.errorString", NextTry: began.Add(21 * time.Second), WaitSource: "breaker",
				})
			}
		}
		transitions := r.Transitions()
		check.Equal(t, "from", transitions.Strings(telemetry.FromKey), []string{"closed", "open", "half_open", "open", "half_open"})
		check.Equal(t, "reasons", transitions.Strings(telemetry.ReasonKey), []string{"failures", "cooled_down", "probe_failed", "cooled_down", "probe_succeeded"})
		check.Equal(t, "causes", transitions.Strings(telemetry.CauseKey), []string{"flaky", "", "flaky", "", ""})
		for _, span := range transitions {
			check.Equal(t, "a linked root", []any{span.Name(), span.Parent().IsValid(), span.Links()[0].SpanContext}, []any{"breaker.transition", false, request.SpanContext()})
		}
		check.Equal(t, "refusals", r.Metric(t, "holdfast.refusals"), 1)
	})
}

func TestBreakerDefaults(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		for _, b := range []*resilience.Breaker{{}, resilience.NewBreaker(-1, 0)} {
			for range 5 {
				check.ErrorIs(t, b.Do(t.Context(), fail), errFlaky)
			}
			check.Equal(t, "open for", b.RetryAfter(), 10*time.Second)
		}
	})
}

func TestExactlyOneProbeEnters(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		b := halfOpen()
		var entered atomic.Int32
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				_ = b.Do(t.Context(), func(context.Context) error {
					entered.Add(1)
					time.Sleep(ms)
					return nil
				})
			})
		}
		wg.Wait()
		check.Equal(t, "probes", entered.Load(), 1)
	})
}

func TestACallFromBeforeTheTripChangesNothing(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		b := resilience.NewBreaker(1, time.Second)
		early := allow(t.Context(), t, b)
		late := func(want resilience.State) {
			for _, err := range []error{nil, errFlaky, context.Canceled} {
				early.Report(err)
				check.Equal(t, "state", b.State(), want)
			}
		}
		_ = b.Do(t.Context(), fail)
		late(resilience.Open)
		time.Sleep(time.Second)
		probe := allow(t.Context(), t, b)
		late(resilience.HalfOpen)
		check.ErrorIs(t, b.Do(t.Context(), succeed), resilience.ErrOpen)
		probe.Report(nil)
		late(resilience.Closed)
	})
}

func TestAProbeThatPanicsOrExits(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		for want, end := range abnormalEnds {
			b := halfOpen()
			check.Equal(t, "panic", abnormally(t, func() {
				_ = b.Do(t.Context(), func(context.Context) error {
					end()
					return nil
				})
			}), want)
			check.Equal(t, "state", b.State(), resilience.Open)
		}
	})
}

func TestAProbeThatNeverReturns(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		for timeout, opt := range map[time.Duration]resilience.Option{
			30 * time.Second: resilience.WithProbeTimeout(0), time.Minute: resilience.WithProbeTimeout(time.Minute),
		} {
			r := spantest.New()
			b := halfOpen(recordedIn(r, opt)...)
			lost := allow(t.Context(), t, b)
			time.Sleep(timeout - 1)
			check.Equal(t, "state", b.State(), resilience.HalfOpen)
			time.Sleep(time.Nanosecond)
			check.Equal(t, "state", b.State(), resilience.Open)
			time.Sleep(time.Second)
			check.NoError(t, b.Do(t.Context(), succeed))
			lost.Report(errFlaky)
			check.Equal(t, "reasons", r.Transitions().Strings(telemetry.ReasonKey)[2:], []string{"probe_timed_out", "cooled_down", "probe_succeeded"})
		}
	})
}

func TestCancelingCountsNeitherWayAndADeadlineFails(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		b := halfOpen()
		ctx, cancel := context.WithCancel(t.Context())
		probe := allow(ctx, t, b)
		cancel()
		probe.Report(errors.New("an error that hides its cause"))
		check.ErrorIs(t, b.Do(ctx, succeed), context.Canceled)
		check.Equal(t, "state", b.State(), resilience.HalfOpen)

		ctx, cancel = context.WithTimeout(t.Context(), ms)
		defer cancel()
		check.ErrorIs(t, b.Do(ctx, func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		}), context.DeadlineExceeded)
		check.Equal(t, "state", b.State(), resilience.Open)
	})
}

func TestErrorsThatAreNotFailures(t *testing.T) {
	b := resilience.NewBreaker(1, time.Hour, resilience.WithFailureIf(notFatal))
	check.ErrorIs(t, b.Do(t.Context(), func(context.Context) error { return errFatal }), errFatal)
	check.Equal(t, "state", b.State(), resilience.Closed)
}

// reader is a span processor that uses a breaker.
type reader struct {
	sdktrace.SpanProcessor
	read func()
}

func (r reader) OnStart(context.Context, sdktrace.ReadWriteSpan) { r.read() }
func (r reader) OnEnd(sdktrace.ReadOnlySpan)                     { r.read() }

func TestCallbacksMayUseTheBreakerAndGetTransitionsInOrder(t *testing.T) {
	var b *resilience.Breaker
	var heard []resilience.State // the callback never runs twice at once
	r := spantest.New()
	r.TracerProvider.RegisterSpanProcessor(reader{read: func() { b.Status() }})
	check.InBubble(t, func(t *testing.T) {
		b = resilience.NewBreaker(1, ms, recordedIn(r, resilience.WithOnStateChange(func(from, to resilience.State) {
			if heard = append(heard, from, to); to == resilience.Open {
				_ = b.Do(t.Context(), succeed)
			}
		}))...)
		var wg sync.WaitGroup
		for worker := range 8 {
			wg.Go(func() {
				for i := range 100 {
					_ = b.Do(t.Context(), []func(context.Context) error{succeed, fail}[(worker+i)%2])
					time.Sleep(ms)
				}
			})
		}
		wg.Wait()
	})
	if len(heard) < 200 {
		t.Fatalf("only %d transitions", len(heard)/2)
	}
	for pair := range slices.Chunk(heard[1:len(heard)-1], 2) {
		check.Equal(t, "a transition's start", pair[1], pair[0])
	}
	transitions := r.Transitions()
	check.Equal(t, "spans", transitions.Strings(telemetry.FromKey)[1:], transitions.Strings(telemetry.ToKey)[:len(heard)/2-1])
}

func TestACallbackThatPanicsSilencesNoLaterTransition(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		var heard []resilience.State
		b := resilience.NewBreaker(1, time.Second, resilience.WithOnStateChange(func(_, to resilience.State) {
			if heard = append(heard, to); to == resilience.Open {
				panic("boom")
			}
		}))
		abnormally(t, func() { _ = b.Do(t.Context(), fail) })
		time.Sleep(time.Second)
		check.NoError(t, b.Do(t.Context(), succeed))
		check.Equal(t, "heard", heard, []resilience.State{resilience.Open, resilience.HalfOpen, resilience.Closed})
	})
}
