package view_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
)

const smallRecorder = 256 << 10

func TestFloodEvictsOnlyItsOwnKind(t *testing.T) {
	for name, flood := range map[string]func(r *fixture, i int){
		"successes":                 func(r *fixture, _ int) { r.call("db") },
		"successes under new names": func(r *fixture, i int) { r.call(fmt.Sprint("db", i)) },
		"calls that never end":      func(r *fixture, _ int) { begin(r.source(telemetry.ComponentRetry, "db"), time.Time{}) },
		"recoveries":                func(r *fixture, _ int) { r.call("db", errBusy) },
		"another name's failures":   func(r *fixture, _ int) { r.fail("cache", errBusy) },
		"another breaker":           func(r *fixture, _ int) { r.flap("cache") },
	} {
		t.Run(name, func(t *testing.T) {
			check.InBubble(t, func(t *testing.T) {
				r := newFixture(t, view.WithMaxBytes(smallRecorder))
				breaker := resilience.NewBreaker(1, time.Hour, r.named("guard")...)
				r.fail("db", errBusy, resilience.WithBreaker(breaker))
				try(begin(r.source(telemetry.ComponentRetry, "db"), time.Time{}), failure(errBusy, time.Hour, telemetry.WaitServer))
				for i := range 2000 {
					flood(r, i)
				}
				calls := r.group("db").Calls
				check.Equal(t, "first calls", []string{calls[0].Summary, calls[1].Summary}, []string{"gave up after 1 attempt", "attempt 1 failed"})
				check.Equal(t, "transitions", len(r.group("guard").Transitions), 1)
			})
		})
	}
}

func (r *fixture) flap(name string) {
	r.source(telemetry.ComponentBreaker, name).Transition(circuit.Transition{From: circuit.HalfOpen, To: circuit.Open}, trace.SpanContext{})
}

func TestTotalsCountEvictedCalls(t *testing.T) {
	r := newFixture(t, view.WithMaxBytes(smallRecorder))
	for range 1000 {
		r.call("db")
	}
	g := r.group("db")
	check.Equal(t, "totals", g.Totals, map[string]int{"ok": 1000})
	check.Equal(t, "kept and evicted", len(g.Calls)+g.Evicted, 1000)
	contains(t, r.text(), fmt.Sprintf("the oldest %d are no longer kept", g.Evicted))
}

func TestEvictedCallReturnsWhenItFails(t *testing.T) {
	r := newFixture(t, view.WithMaxBytes(smallRecorder))
	source := r.source(telemetry.ComponentRetry, "db")
	first := begin(source, time.Time{})
	for range 1000 {
		begin(source, time.Time{})
	}
	try(first, failure(errBusy, time.Second, telemetry.WaitCurve))
	contains(t, r.text(), "attempt 1 failed")
	first.End(telemetry.OutcomeCanceled, context.Canceled, time.Time{})
	oldest := r.group("db").Calls[0]
	check.Equal(t, "outcome", oldest.Outcome, "canceled")
	check.Equal(t, "attempts", len(oldest.Attempts), 1)
}

func TestEndlessCallKeepsItsFirstAndLatestAttempts(t *testing.T) {
	r := newFixture(t)
	c := begin(r.source(telemetry.ComponentRetry, "db"), time.Time{})
	for range 1000 {
		try(c, failure(errBusy, time.Second, telemetry.WaitCurve))
	}
	got := r.group("db").Calls[0]
	check.Equal(t, "made, kept", []int{got.Made, len(got.Attempts)}, []int{1000, 128})
	check.Equal(t, "numbers", []int{got.Attempts[0].Number, got.Attempts[15].Number, got.Attempts[16].Number, got.Attempts[127].Number},
		[]int{1, 16, 889, 1000})
	check.Equal(t, "waits", got.Waits, "1 s each time (curve, cut short), 1 s (curve)")
}

func TestNewTroubleAlwaysGetsAName(t *testing.T) {
	r := newFixture(t)
	for i := range 150 {
		r.fail(fmt.Sprint("db", i), errBusy)
	}
	d := r.read()
	check.Equal(t, "kept, evicted", []int{len(d.Groups), d.Forgotten}, []int{100, 50})
	check.Equal(t, "the latest", r.group("db149").count("exhausted"), 1)
}

func TestMemoryLevelsOffAtTheLimit(t *testing.T) {
	check.SkipIfShort(t)
	const limit = 1 << 20
	huge := func(i int) string { return strings.Repeat("x", 20_000) + fmt.Sprint(i) }
	for name, load := range map[string]struct {
		rounds int
		each   func(r *fixture, i int)
	}{
		"ordinary": {3000, func(r *fixture, _ int) {
			r.call("db")
			r.fail("db", errBusy)
			r.flap("db")
		}},
		"calls that never end": {3000, func(r *fixture, _ int) {
			begin(r.source(telemetry.ComponentRetry, "idle"), time.Time{})
			try(begin(r.source(telemetry.ComponentRetry, "stuck"), time.Time{}), record.Result{Err: errBusy})
		}},
		"distinct names": {3000, func(r *fixture, i int) { r.fail(fmt.Sprint("db", i), errBusy) }},
		"huge values": {60, func(r *fixture, i int) {
			r.fail("db", errors.New(huge(i)), resilience.WithAttributes(
				attribute.String(huge(i), "key"), attribute.String("value", huge(i)), attribute.Int64Slice("slice", make([]int64, 9000))))
		}},
		"short parts of huge values": {300, func(r *fixture, i int) {
			r.fail("db", errBusy, resilience.WithAttributes(attribute.String("part", huge(i)[:10])))
		}},
		"many attributes": {300, func(r *fixture, _ int) {
			var attrs []attribute.KeyValue
			for j := range 120 {
				attrs = append(attrs, attribute.String(fmt.Sprint("key", j), strings.Repeat("v", 200)))
			}
			r.fail("db", errBusy, resilience.WithAttributes(attrs...))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			before := testkit.LiveHeap()
			r := newFixture(t, view.WithMaxBytes(limit))
			for pass := range 2 {
				for i := range load.rounds {
					load.each(r, pass*load.rounds+i)
				}
				held := testkit.LiveHeap() - before
				t.Logf("holds %d KiB", held>>10)
				if held > limit*5/4 {
					t.Errorf("holds %d bytes with a limit of %d", held, limit)
				}
			}
			runtime.KeepAlive(r)
		})
	}
}
