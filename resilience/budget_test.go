package resilience_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// retries returns how many retries a call that always fails makes, of at most limit.
func retries(ctx context.Context, limit int, opts ...resilience.Option) int {
	n := -1
	_, _ = resilience.Attempt(ctx, resilience.Tries(limit+1), func(context.Context) (int, error) {
		n++
		return 0, errFlaky
	}, opts...)
	return n
}

func TestASpentBudgetStopsACallAtOnce(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r, began := spantest.New(), time.Now()
		n, err := resilience.Attempt(t.Context(), resilience.Forever(), failing(errFatal, errFlaky, errFatal),
			recordedIn(r, resilience.WithName("fetch"), resilience.WithBudget(resilience.NewBudget(0.1, 1)))...)
		check.ErrorIs(t, err, resilience.ErrOverBudget, errFlaky)
		check.Equal(t, "matches ErrExhausted", errors.Is(err, resilience.ErrExhausted), false)
		check.Equal(t, "attempts", n, 2)
		check.Equal(t, "elapsed", time.Since(began), 100*ms)
		check.Equal(t, "outcome", r.Calls().Strings(telemetry.OutcomeKey), []string{"over_budget"})
		check.Equal(t, "waits", r.Attempts().Strings(telemetry.WaitSourceKey), []string{"curve", ""})
		check.Equal(t, "refusals", r.Metric(t, "holdfast.refusals", telemetry.NameKey.String("fetch"), telemetry.ComponentKey.String("budget")), 1)
	})
}

func TestWhatABudgetSavesAndEarns(t *testing.T) {
	for i, tc := range []struct {
		budget               *resilience.Budget
		saved, calls, earned int
	}{
		{new(resilience.Budget), 10, 10, 1},
		{resilience.NewBudget(0.1, 10), 10, 9, 0},
		{resilience.NewBudget(0.1, 10), 10, 10, 1},
		{resilience.NewBudget(0.1, 10), 10, 1000, 10},
		{resilience.NewBudget(1.0/3, 5), 5, 3, 1},
		{resilience.NewBudget(2, 5), 5, 2, 4},
		{resilience.NewBudget(math.Inf(1), 5), 5, 1, 5},
		{resilience.NewBudget(0, 5), 5, 1000, 0},
		{resilience.NewBudget(-1, 5), 5, 1000, 0},
		{resilience.NewBudget(math.NaN(), 5), 5, 1000, 0},
		{resilience.NewBudget(1, 0), 0, 1000, 0},
		{resilience.NewBudget(1, -1), 0, 1000, 0},
		{resilience.NewBudget(0, math.MaxInt), 50, 1, 50},
		{nil, 50, 1, 50},
	} {
		check.InBubble(t, func(t *testing.T) {
			opt := resilience.WithBudget(tc.budget)
			check.Equal(t, fmt.Sprint("saved in case ", i), retries(t.Context(), 50, opt), tc.saved)
			for range tc.calls - 1 { // the call that spends is the last to earn
				_, err := resilience.Attempt(t.Context(), resilience.Tries(3), failing(), opt)
				check.NoError(t, err)
			}
			check.Equal(t, fmt.Sprint("earned in case ", i), retries(t.Context(), 50, opt), tc.earned)
		})
	}
}

func TestABudgetPaysOnlyForRetriesThatAreMade(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ctx, opt := t.Context(), resilience.WithBudget(resilience.NewBudget(0, 3))
		retries(ctx, 0, opt)
		_, _ = resilience.AttemptIf(ctx, resilience.Tries(3), failing(errFatal), notFatal, opt)

		short, cancel := context.WithTimeout(ctx, ms)
		defer cancel()
		retries(short, 5, opt)

		left, leave := context.WithCancel(ctx)
		time.AfterFunc(ms, leave)
		retries(left, 5, opt)

		breaker := resilience.NewBreaker(2, time.Hour)
		time.AfterFunc(ms, func() { _ = breaker.Do(ctx, fail) }) // opens it during the wait
		retries(ctx, 5, opt, resilience.WithBreaker(breaker))

		check.Equal(t, "retries left", retries(ctx, 50, opt), 3)
	})
}

func TestARefusedCallEarnsNothing(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ctx, opt, open := t.Context(), resilience.WithBudget(resilience.NewBudget(0.1, 3)), resilience.NewBreaker(1, time.Hour)
		retries(ctx, 50, opt)
		_ = open.Do(ctx, fail)
		for range 100 {
			retries(ctx, 5, opt, resilience.WithBreaker(open))
		}
		check.Equal(t, "retries", retries(ctx, 50, opt), 0)
	})
}

func TestManyCallersShareABudget(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		opt := resilience.WithBudget(resilience.NewBudget(0.1, 10))
		var total atomic.Int64
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() {
				for range 100 {
					total.Add(int64(retries(t.Context(), 2, opt)))
				}
			})
		}
		callers.Wait()
		if n := total.Load(); n < 500 || n > 510 {
			t.Errorf("5,000 calls made %d retries, want a tenth and at most 10 more", n)
		}
	})
}

func TestABudgetAndAFailureRateAllocateNothing(t *testing.T) {
	ctx, op, breaker := t.Context(), failing(), resilience.NewBreaker(5, time.Second, resilience.WithFailureRate(0.5, 20))
	opts := recordedIn(spantest.New(), resilience.WithoutSuccessSpans(), resilience.WithBreaker(breaker), resilience.WithBudget(new(resilience.Budget)))
	check.Equal(t, "allocations", testing.AllocsPerRun(100, func() { _, _ = resilience.Attempt(ctx, resilience.Tries(3), op, opts...) }), 0)
}
