package resilience_test

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// drain takes up to 1,000 tokens, and returns how many there were.
func drain(l *resilience.Limiter) (taken int) {
	for taken < 1000 && l.Allow() {
		taken++
	}
	return taken
}

func TestLimiterTimelines(t *testing.T) {
	const never = time.Duration(math.MaxInt64)
	for name, tc := range map[string]struct {
		perSecond float64
		burst     int
		step      time.Duration
		taken     []int // at each step
		next      time.Duration
	}{
		"a burst, then the rate":    {10, 5, 200 * ms, []int{5, 2, 2}, 100 * ms},
		"fractions are kept":        {1.0 / 3, 1, time.Second, []int{1, 0, 0, 1, 0, 0, 1, 0}, 2 * time.Second},
		"thirds add up":             {3, 3, time.Second, []int{3, 3, 3}, 333333334},
		"a long idle fills it once": {1000, 4, 10000 * time.Hour, []int{4, 4, 4}, ms},
		"no rate":                   {0, 2, time.Hour, []int{2, 0}, never},
		"a negative rate":           {-1, 2, time.Hour, []int{2, 0}, never},
		"not a number":              {math.NaN(), 2, time.Hour, []int{2, 0}, never},
		"a tiny rate":               {1e-300, 1, time.Hour, []int{1, 0}, never},
		"no burst":                  {10, -1, time.Hour, []int{0, 0}, never},
		"no limit":                  {math.Inf(1), 0, time.Hour, []int{1000, 1000}, 0},
	} {
		check.InBubble(t, func(t *testing.T) {
			l := resilience.NewLimiter(tc.perSecond, tc.burst)
			taken := []int{drain(l)}
			for len(taken) < len(tc.taken) {
				time.Sleep(tc.step)
				taken = append(taken, drain(l))
			}
			check.Equal(t, name, taken, tc.taken)
			if got := l.RetryAfter(); (got - tc.next).Abs() > 10 {
				t.Errorf("%s: the next token is in %v, want %v", name, got, tc.next)
			}
		})
	}
	check.Equal(t, "the zero value", drain(new(resilience.Limiter)), 0)
}

func TestLimiterKeepsItsBoundAndRetryAfterIsAccurate(t *testing.T) {
	check.Property(t, func(rt *rapid.T) {
		perSecond, burst := rapid.Float64Range(0.001, 1e7).Draw(rt, "rate"), rapid.IntRange(1, 20).Draw(rt, "burst")
		idle := time.Duration(rapid.Int64Range(0, int64(9000*time.Hour)).Draw(rt, "idle"))
		var broken string
		check.InBubble(t, func(*testing.T) {
			l := resilience.NewLimiter(perSecond, burst)
			time.Sleep(idle)
			began, taken := time.Now(), drain(l)
			for range 50 {
				time.Sleep(l.RetryAfter())
				if taken++; !l.Allow() {
					broken = "no token after the advertised wait"
				}
			}
			// A float64 resolves a year's tokens to a sixteenth of one.
			if float64(taken) > float64(burst)+perSecond*time.Since(began).Seconds()+0.07 {
				broken = "more than burst + rate × elapsed"
			}
		})
		if broken != "" {
			rt.Fatal(broken)
		}
	})
}

func TestLimiterUnderContention(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		r := spantest.New()
		l := resilience.NewLimiter(100, 20, recordedIn(r, resilience.WithName("api"))...)
		var taken atomic.Int64
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() {
				for range 11 {
					taken.Add(int64(drain(l)))
					time.Sleep(100 * ms)
				}
			})
		}
		wg.Wait()
		check.Equal(t, "tokens in a second", taken.Load(), 120)
		check.Equal(t, "refusals", r.Metric(t, "holdfast.refusals", telemetry.NameKey.String("api")), 550)
	})
}
