package view_test

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
)

func TestEachOutcomeSaysWhyTheCallEnded(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		r.call("ok")
		r.call("recovered", errBusy, resilience.RetryAfter(errBusy, 2*time.Second))
		r.call("exhausted", errBusy, errBusy, errBusy)
		_, _ = resilience.AttemptIf(t.Context(), resilience.Tries(3), func(context.Context) (int, error) { return 0, errBusy },
			func(error) bool { return false }, r.named("permanent")...)
		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
		defer cancel()
		attempt(ctx, resilience.Forever(), r.named("canceled"), errBusy, errBusy)
		open := resilience.NewBreaker(1, time.Hour)
		_ = open.Do(t.Context(), func(context.Context) error { return errBusy })
		r.fail("refused", errBusy, resilience.WithBreaker(open))
		attempt(t.Context(), resilience.Forever(), append(r.named("over_budget"), resilience.WithBudget(resilience.NewBudget(0, 0))), errBusy)
		begin(r.source(telemetry.ComponentExporter, "dropped"), time.Time{}).
			End(telemetry.OutcomeDropped, errBusy, time.Time{}, telemetry.LostKey.Int(1500))

		for outcome, want := range map[string][2]string{
			"ok":          {"succeeded at the first attempt", ""},
			"recovered":   {"succeeded at attempt 3", "100 ms (curve), 2 s (server)"},
			"exhausted":   {"gave up after 3 attempts", "100 ms, 200 ms (curve)"},
			"permanent":   {"not retryable at attempt 1", ""},
			"canceled":    {"caller left or timed out after 2 attempts", "100 ms (curve)"},
			"refused":     {"breaker refused it before any attempt", ""},
			"over_budget": {"no budget to retry after 1 attempt", ""},
			"dropped":     {"discarded before any attempt, 1,500 items lost", ""},
		} {
			g := r.group(outcome)
			check.Equal(t, "totals", g.Totals, map[string]int{outcome: 1})
			check.Equal(t, outcome, [2]string{g.Calls[0].Summary, g.Calls[0].Waits}, want)
		}
	})
}

func TestCallInProgress(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		go func() {
			_, _ = resilience.Attempt(t.Context(), resilience.Tries(2).Base(10*time.Second), func(context.Context) (int, error) {
				time.Sleep(2 * time.Second)
				return 0, errBusy
			}, r.named("slow")...)
		}()
		for _, step := range []struct {
			after time.Duration
			want  string
		}{
			{time.Second, "running: attempt 1 of 2 in flight"},
			{2 * time.Second, "running: attempt 1 of 2 failed"},
			{10 * time.Second, "running: attempt 2 of 2 in flight"},
			{2 * time.Second, "exhausted: gave up after 2 attempts"},
		} {
			time.Sleep(step.after)
			calls := r.group("slow").Calls
			check.Equal(t, "calls", len(calls), 1)
			check.Equal(t, "progress", calls[0].Outcome+": "+calls[0].Summary, step.want)
		}
	})
}

func TestFailingAcceptShowsDistanceToGivingUp(t *testing.T) {
	r := newFixture(t)
	c := begin(r.source(telemetry.ComponentListener, "accept"), time.Time{})
	result := failure(errBusy, time.Second, telemetry.WaitCurve)
	result.Attributes = append(result.Attributes, telemetry.RemainingKey.Int(7))
	try(c, result)
	r.Watch(fixed(telemetry.Status{Component: telemetry.ComponentListener, State: telemetry.StateFailing, Failures: 3, MaxFailures: 10}))

	check.Equal(t, "call", r.group("accept").Calls[0].Summary, "attempt 1 failed, 7 from giving up")
	check.Equal(t, "status", r.read().Statuses[0].Streak, "3 failures in a row, 7 from giving up")
}

func TestWaitEndsWithTheNextAttemptOrTheCall(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		c := begin(r.source(telemetry.ComponentExporter, "otlp"), time.Time{})
		for _, slept := range []time.Duration{time.Minute, time.Second, 2 * time.Second} {
			try(c, failure(errBusy, 5*time.Second, telemetry.WaitCurve))
			time.Sleep(slept)
		}
		c.End(telemetry.OutcomeDropped, errBusy, time.Time{})

		var waited []float64
		for _, a := range r.group("otlp").Calls[0].Attempts {
			waited = append(waited, a.WaitEnd-a.End)
		}
		check.Equal(t, "waits", waited, []float64{5000, 1000, 2000})
	})
}

func TestSpansStartedLate(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		opts := r.named("quiet", resilience.WithoutSuccessSpans())
		attempt(t.Context(), resilience.Tries(3), opts)
		attempt(t.Context(), resilience.Tries(3), opts, errBusy)
		g := r.group("quiet")
		check.Equal(t, "totals", g.Totals, map[string]int{"recovered": 1})
		check.Equal(t, "attempts", len(g.Calls[0].Attempts), 2)
	})
}

func TestKeepsOnlyHoldfastsCalls(t *testing.T) {
	r := newFixture(t)
	_, own := r.tp.Tracer("app").Start(t.Context(), telemetry.AttemptSpan)
	own.End()
	source := r.source(telemetry.ComponentConnection, "conn")
	begin(source, time.Time{})
	begin(source, time.Time{}).End(telemetry.OutcomeOK, nil, time.Time{})
	check.Equal(t, "groups", len(r.read().Groups), 0)

	begin(source, time.Time{}).End(telemetry.OutcomePermanent, errors.New("handler panicked"), time.Time{})
	contains(t, r.text(), "conn (connection): 1 permanent", "handler panicked")
}

func TestBreakerBand(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		breaker := resilience.NewBreaker(1, time.Second, r.named("db")...)
		r.Watch(breaker)
		contains(t, r.text(), "breaker db: closed", "No spans yet")
		r.call("other")
		check.Equal(t, "before any transition", r.group("db").states(), []string{"closed"})
		for _, err := range []error{errBusy, nil} {
			time.Sleep(time.Second)
			_ = breaker.Do(t.Context(), func(context.Context) error { return err })
		}
		check.Equal(t, "band", r.group("db").states(), []string{"closed", "open", "half_open", "closed"})

		r.source(telemetry.ComponentBreaker, "db").Transition(circuit.Transition{From: circuit.Open, To: circuit.HalfOpen}, trace.SpanContext{})
		check.Equal(t, "with one missing", r.group("db").states(), []string{"closed", "open", "half_open", "unknown", "half_open"})
	})
}

func TestHeadline(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := newFixture(t)
		expect := func(want string) {
			t.Helper()
			check.Equal(t, "headline", r.read().Headline, want)
		}
		expect("Nothing is recorded yet.")
		r.call("db")
		r.fail("db", context.Canceled)
		time.Sleep(time.Second)
		expect("Nothing is failing.")
		r.fail("db", errBusy)
		expect("Nothing is failing.") // until it has lasted
		time.Sleep(30 * time.Second)
		r.fail("db", errBusy)
		expect("Failing: db for 30 s.")
		r.call("db")
		expect("Nothing is failing.")
		r.fail("db", errBusy)
		time.Sleep(61 * time.Second)
		expect("Nothing is failing.")

		// A partial success loses items although the call is ok.
		batch := begin(r.source(telemetry.ComponentExporter, "otlp"), time.Time{})
		try(batch, record.Result{})
		batch.End(telemetry.OutcomeOK, nil, time.Time{}, telemetry.LostKey.Int(3))
		expect("Nothing is failing. 3 items lost, the last just now.")

		// The exporter's own counts, once watched, replace what the spans say.
		status := telemetry.Status{Name: "otlp", Component: telemetry.ComponentExporter, State: telemetry.StateFailing, Since: time.Now()}
		r.Watch(reporter(func() telemetry.Status { return status }))
		time.Sleep(150 * time.Second)
		status.Items.Queued = 12000
		expect("Failing: otlp for 2 min 30 s. Nothing is lost: 12,000 items queued.")
		status.Items.Dropped, status.Items.Rejected = 4, 3
		_ = resilience.NewBreaker(1, time.Hour, r.named("a")...).Do(t.Context(), func(context.Context) error { return errBusy })
		time.Sleep(time.Second)
		r.fail("b", errBusy)
		r.fail("c", errBusy)
		time.Sleep(time.Second)
		expect("Failing: otlp for 2 min 32 s, also a, b, c. 7 items lost.")
	})
}

func TestWatch(t *testing.T) {
	r := newFixture(t)
	names := func() (names []string) {
		for _, s := range r.read().Statuses {
			names = append(names, s.Name)
		}
		return names
	}
	a, b := resilience.NewBreaker(1, 0, r.named("a")...), resilience.NewBreaker(1, 0, r.named("b")...)
	stopBoth := r.Watch(a, nil, (*resilience.Breaker)(nil), b)
	stopB := r.Watch(b)
	check.Equal(t, "watched", names(), []string{"a", "b"})
	stopBoth()
	stopBoth()
	check.Equal(t, "after one stop", names(), []string{"b"})
	stopB()
	check.Equal(t, "after both", names(), nil)
}

func TestStatusMayUseTheRecorder(t *testing.T) {
	r := newFixture(t)
	var stop func()
	stop = r.Watch(reporter(func() telemetry.Status {
		r.call("from status")
		stop()
		return telemetry.Status{}
	}))
	check.Equal(t, "calls", len(r.group("from status").Calls), 1)
}

func TestReadableAfterShutdown(t *testing.T) {
	r := newFixture(t)
	r.fail("db", errBusy)
	check.NoError(t, r.tp.ForceFlush(t.Context()))
	check.NoError(t, r.tp.Shutdown(t.Context()))
	check.Equal(t, "calls", r.group("db").count("exhausted"), 1)
}

func TestConcurrentUse(t *testing.T) {
	r := newFixture(t, view.WithMaxBytes(1))
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 300 {
				r.call("db")
				attempt(t.Context(), resilience.Tries(2).Base(1), r.named("db"), errBusy)
			}
		})
		wg.Go(func() {
			for range 10 {
				stop := r.Watch(fixed(telemetry.Status{}))
				get(r.Handler(), "/?format=json")
				_ = r.WriteTimeline(io.Discard)
				stop()
			}
		})
	}
	wg.Wait()
	check.Equal(t, "totals", r.group("db").Totals, map[string]int{"ok": 1200, "recovered": 1200})
}

func BenchmarkFullRecorderJSON(b *testing.B) {
	r := newFixture(b)
	for range 3000 {
		r.call("db")
		attempt(b.Context(), resilience.Tries(3).Base(1), r.named("db"), errBusy, errBusy)
		r.flap("db")
	}
	for _, c := range [][2]string{{"whole", ""}, {"unchanged", r.read().Cursor}} {
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(get(r.Handler(), "/?format=json&after="+c[1]).Body.Len()), "body-bytes")
			}
		})
	}
}

func BenchmarkSuccessfulCall(b *testing.B) {
	without := newFixture(b)
	without.tp.UnregisterSpanProcessor(without.Recorder)
	for name, r := range map[string]*fixture{"recorder": newFixture(b), "no recorder": without} {
		opts := r.named("db")
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				attempt(b.Context(), resilience.Tries(3), opts)
			}
		})
	}
}
