package resilience_test

import (
	"math"
	"math/big"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
)

const ms = time.Millisecond

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRetryCurves(t *testing.T) {
	for _, tc := range []struct {
		policy resilience.Retry
		text   string
		delays []time.Duration // after failures 0, 1, 2, 3 and MaxInt
	}{
		{resilience.Retry{}, "3 tries, 100ms doubling to 30s", []time.Duration{0, 100 * ms, 200 * ms, 400 * ms, 30 * time.Second}},
		{resilience.Tries(5).Base(10 * ms).Cap(25 * ms), "5 tries, 10ms doubling to 25ms", []time.Duration{0, 10 * ms, 20 * ms, 25 * ms, 25 * ms}},
		{resilience.Tries(-1).Base(-1).Cap(0), "1 try", []time.Duration{0, 100 * ms, 200 * ms, 400 * ms, 30 * time.Second}},
		{resilience.Forever().Cap(ms), "forever, 1ms doubling to 1ms", []time.Duration{0, ms, ms, ms, ms}},
		{resilience.Forever().Base(time.Hour), "forever, 1h0m0s doubling to 1h0m0s", []time.Duration{0, time.Hour, time.Hour, time.Hour, time.Hour}},
	} {
		var delays []time.Duration
		for _, n := range []int{0, 1, 2, 3, math.MaxInt} {
			delays = append(delays, tc.policy.Delay(n))
		}
		check.Equal(t, tc.text, delays, tc.delays)
		check.Equal(t, "text", tc.policy.String(), tc.text)
	}
}

func TestRetryIsAComparableValue(t *testing.T) {
	policy := resilience.Tries(3)
	_ = policy.Base(time.Hour)
	check.Equal(t, "unchanged", policy == resilience.Tries(3), true)
	check.Equal(t, "in any order", policy.Base(1).Cap(2) == policy.Cap(2).Base(1), true)
	check.Equal(t, "exhausted", []bool{policy.Exhausted(2), policy.Exhausted(3), resilience.Forever().Exhausted(math.MaxInt)}, []bool{false, true, false})
}

func TestDelayIsTheExactFormula(t *testing.T) {
	check.Property(t, func(t *rapid.T) {
		base, ceiling := rapid.Int64Min(1).Draw(t, "base"), rapid.Int64Min(1).Draw(t, "cap")
		policy := resilience.Forever().Base(time.Duration(base)).Cap(time.Duration(ceiling))
		for n := 1; n <= 200; n++ {
			want := ceiling
			if doubled := new(big.Int).Lsh(big.NewInt(base), uint(n-1)); doubled.IsInt64() {
				want = min(ceiling, doubled.Int64())
			}
			if got := policy.Delay(n); got != time.Duration(want) {
				t.Fatalf("Delay(%d) = %d, want %d", n, got, want)
			}
		}
	})
}
