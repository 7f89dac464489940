package resilience_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// opensAt makes a call for each letter: x fails, c is canceled and any other
// succeeds. It returns the number of the call that opens b, or 0.
func opensAt(ctx context.Context, b *resilience.Breaker, results string) int {
	for i, result := range results {
		_ = b.Do(ctx, func(context.Context) error { return map[rune]error{'x': errFlaky, 'c': context.Canceled}[result] })
		if b.State() == resilience.Open {
			return i + 1
		}
	}
	return 0
}

func TestFailureRate(t *testing.T) {
	fourInFive := strings.Repeat("xxxx.", 40)
	for name, tc := range map[string]struct {
		share   float64
		calls   int
		results string
		opensAt int
	}{
		"four in five":              {0.5, 20, fourInFive, 20},
		"four in five with no rate": {0, 0, fourInFive, 0},
		"under the rate":            {0.5, 20, strings.Repeat("x..", 100), 0},
		"exactly the rate":          {0.5, 4, "x.x.", 4},
		"a run still opens it":      {0.5, 20, "xxxxx", 5},
		"after long health":         {0.5, 4, strings.Repeat(".", 100) + "x.x", 103},
		"old failures are dropped":  {0.5, 4, "x...x...x...", 0},
		"cancellations are no call": {0.5, 4, "xcccx.ccc.", 10},
		"a share with float error":  {0.07, 100, strings.Repeat(".", 100) + strings.Repeat("x.", 8), 113},
		"a tiny share":              {1e-20, 4, ".....x", 6},
		"a share over 1":            {7, 3, "xx.xxx", 6},
		"not a number":              {math.NaN(), 20, fourInFive, 0},
		"a negative window":         {0.5, -1, fourInFive, 0},
		"a huge window":             {0.5, math.MaxInt, fourInFive, 0},
	} {
		b := resilience.NewBreaker(5, time.Hour, resilience.WithFailureRate(tc.share, tc.calls))
		check.Equal(t, name, opensAt(t.Context(), b, tc.results), tc.opensAt)
		if tc.opensAt > 0 && b.Status().LastError == "" {
			t.Errorf("%s: the open breaker names no error", name)
		}
	}
}

func TestFailureRateKeepsOneProbeAndStartsAfresh(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ctx, r := t.Context(), spantest.New()
		b := resilience.NewBreaker(5, time.Second, recordedIn(r, resilience.WithFailureRate(0.5, 4))...)
		check.Equal(t, "opens at", opensAt(ctx, b, "xx.x"), 4)
		time.Sleep(time.Second)
		probe := allow(ctx, t, b)
		check.ErrorIs(t, b.Do(ctx, succeed), resilience.ErrOpen)
		probe.Report(nil)
		check.Equal(t, "opens again at", opensAt(ctx, b, "x...x.x"), 7)
		check.Equal(t, "reasons", r.Transitions().Strings(telemetry.ReasonKey), []string{"failure_rate", "cooled_down", "probe_succeeded", "failure_rate"})
	})
}

func TestFailureRateWithManyCallers(t *testing.T) {
	for results, want := range map[string]resilience.State{"xxxx.": resilience.Open, "x.........": resilience.Closed} {
		b := resilience.NewBreaker(1000, time.Hour, resilience.WithFailureRate(0.5, 100))
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { opensAt(t.Context(), b, strings.Repeat(results, 200)) })
		}
		callers.Wait()
		check.Equal(t, results, b.State(), want)
	}
}

func TestABreakersOwnClassifierHoldsForGuardedCalls(t *testing.T) {
	all, none := func(error) bool { return true }, func(error) bool { return false }
	for i, tc := range []struct {
		err             error
		breakers, calls func(error) bool
		want            int // failures, after one before
	}{
		{errFatal, all, nil, 2}, {errFlaky, none, nil, 0}, {context.Canceled, all, nil, 1},
		{errFatal, all, all, 2}, {errFatal, all, none, 0}, {errFatal, none, all, 0},
	} {
		isFailure := all
		breaker := resilience.NewBreaker(5, time.Hour, resilience.WithFailureIf(func(err error) bool { return isFailure(err) }))
		_ = breaker.Do(t.Context(), fail)
		isFailure = tc.breakers
		_, _ = resilience.AttemptIf(t.Context(), resilience.Tries(1), failing(tc.err), notFatal, resilience.WithBreaker(breaker), resilience.WithFailureIf(tc.calls))
		check.Equal(t, fmt.Sprint("failures in case ", i), breaker.Status().Failures, tc.want)
	}
}
