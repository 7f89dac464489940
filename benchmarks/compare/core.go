package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/sony/gobreaker/v2"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

var errRefused = errors.New("refused")

func allowed(ok bool) error {
	if !ok {
		return errRefused
	}
	return nil
}

// A subject builds what is shared, and returns one call on it.
type subject struct {
	name  string
	build func() func() error
}

func alone(name string, subjects ...subject) comparison {
	c := comparison{name: name, schedule: usual, scale: timesFaster}
	for _, s := range subjects {
		c.candidates = append(c.candidates, candidate{s.name, func(b *testing.B) {
			call := s.build()
			measure(b, func() {
				for b.Loop() {
					must(b, call())
				}
			})
		}})
	}
	return c
}

// contended runs four goroutines to a core.
func contended(name string, subjects ...subject) comparison {
	c := comparison{name: name + ", contended", schedule: usual, scale: timesFaster}
	for _, s := range subjects {
		c.candidates = append(c.candidates, candidate{s.name, func(b *testing.B) {
			call := s.build()
			b.SetParallelism(4)
			measure(b, func() {
				b.RunParallel(func(pb *testing.PB) {
					for pb.Next() {
						if err := call(); err != nil {
							b.Error(err)
						}
					}
				})
			})
		}})
	}
	return c
}

// Where there are two peers, the faster comes first.
func coreComparisons() []comparison {
	global, sdk := otel.GetTracerProvider(), recordingProvider()
	return []comparison{
		alone("Limiter.Allow", limiters...), contended("Limiter.Allow", limiters...),
		alone("A closed Breaker", breakers...), contended("A closed Breaker", breakers...),
		alone("A Bulkhead with room", bulkheads...), contended("A Bulkhead with room", bulkheads...),
		alone("Attempt that succeeds, no spans", retriers(nil)...),
		alone("Attempt that succeeds, spans without an SDK", retriers(global)...),
		alone("Attempt that succeeds, spans with the SDK", retriers(sdk)...),
	}
}

var limiters = []subject{
	{"x/time/rate", func() func() error {
		l := rate.NewLimiter(1e9, 1e9)
		return func() error { return allowed(l.Allow()) }
	}},
	{"holdfast", func() func() error {
		l := resilience.NewLimiter(1e9, 1e9)
		return func() error { return allowed(l.Allow()) }
	}},
}

func answer(context.Context) (int, error) { return 42, nil }

var breakers = []subject{
	{"failsafe-go, without an executor", func() func() error {
		b := circuitbreaker.NewBuilder[int]().WithFailureThreshold(5).Build()
		return func() error {
			defer b.RecordSuccess()
			return allowed(b.TryAcquirePermit())
		}
	}},
	{"holdfast", func() func() error {
		b := resilience.NewBreaker(5, 10*time.Second)
		return func() error { return b.Do(ctx, func(context.Context) error { return nil }) }
	}},
	{"gobreaker", func() func() error {
		b := gobreaker.NewCircuitBreaker[int](gobreaker.Settings{})
		return func() error {
			_, err := b.Execute(func() (int, error) { return 42, nil })
			return err
		}
	}},
}

var bulkheads = []subject{
	{"failsafe-go, without an executor", func() func() error {
		b := bulkhead.New[int](1 << 20)
		return func() error {
			defer b.ReleasePermit()
			return allowed(b.TryAcquirePermit())
		}
	}},
	{"holdfast", func() func() error {
		b := resilience.NewBulkhead(1 << 20)
		return func() error { return b.Do(ctx, func(context.Context) error { return nil }) }
	}},
}

// retriers record a call span and an attempt span with tp, unless it is nil.
// Everything that can be built once is.
func retriers(tp trace.TracerProvider) []subject {
	return []subject{
		{"cenkalti/backoff", func() func() error {
			opts := []backoff.RetryOption{backoff.WithMaxTries(5), backoff.WithBackOff(backoff.NewExponentialBackOff())}
			return byHand(tp, func(ctx context.Context, op func() (int, error)) (int, error) { return backoff.Retry(ctx, op, opts...) })
		}},
		{"holdfast", func() func() error {
			policy, opts := resilience.Tries(5), []resilience.Option{resilience.WithoutSuccessSpans()}
			if tp != nil {
				opts = []resilience.Option{resilience.WithTracerProvider(tp)}
			}
			return func() error {
				_, err := resilience.Attempt(ctx, policy, answer, opts...)
				return err
			}
		}},
		{"failsafe-go", func() func() error {
			executor := failsafe.With(retrypolicy.NewBuilder[int]().WithMaxAttempts(5).WithBackoff(100*time.Millisecond, 30*time.Second).Build())
			return byHand(tp, func(_ context.Context, op func() (int, error)) (int, error) { return executor.Get(op) })
		}},
	}
}

// byHand adds to a peer the spans and attributes that holdfast records.
func byHand(tp trace.TracerProvider, retry func(context.Context, func() (int, error)) (int, error)) func() error {
	if tp == nil {
		return func() error {
			_, err := retry(ctx, func() (int, error) { return answer(ctx) })
			return err
		}
	}
	tracer := tp.Tracer("by hand")
	with := func(attr attribute.KeyValue) []trace.SpanStartOption {
		return []trace.SpanStartOption{trace.WithAttributes(telemetry.NameKey.String("retry"), telemetry.ComponentKey.String("retry"), attr)}
	}
	forCall, forAttempt := with(telemetry.MaxAttemptsKey.Int(5)), make([][]trace.SpanStartOption, 5)
	for i := range forAttempt {
		forAttempt[i] = with(telemetry.AttemptKey.Int(i + 1))
	}
	return func() error {
		ctx, call := tracer.Start(ctx, "retry", forCall...)
		defer call.End()
		attempts := 0
		_, err := retry(ctx, func() (int, error) {
			attempts++
			ctx, attempt := tracer.Start(ctx, telemetry.AttemptSpan, forAttempt[attempts-1]...)
			defer attempt.End()
			return answer(ctx)
		})
		if call.IsRecording() {
			call.SetAttributes(telemetry.OutcomeKey.String("ok"), telemetry.AttemptsKey.Int(attempts))
		}
		return err
	}
}
