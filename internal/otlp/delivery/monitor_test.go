package delivery

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
)

func TestTheMonitorAdvancesAfterEachUpdateAndWhenAsked(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		began := time.Now()
		var calls []time.Duration
		m := &monitor{advance: func(now time.Time) time.Time {
			if calls = append(calls, now.Sub(began)); len(calls) < 3 {
				return now.Add(time.Second)
			}
			return time.Time{}
		}}
		m.update(func(time.Time) {})
		time.Sleep(500 * time.Millisecond)
		m.locked(func(time.Time) {})
		m.update(func(time.Time) {})
		time.Sleep(time.Hour)
		m.locked(func(time.Time) {
			check.Equal(t, "calls", calls, []time.Duration{0, 500 * time.Millisecond, 1500 * time.Millisecond})
		})
	})
}

func TestAwaitChecksAgainOnAnUpdateOrInTime(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		began, m := time.Now(), &monitor{advance: func(time.Time) time.Time { return time.Time{} }}
		time.AfterFunc(time.Second, func() { m.update(func(time.Time) {}) })
		var checks []time.Duration
		m.await(t.Context(), func(now time.Time) time.Time {
			if checks = append(checks, now.Sub(began)); len(checks) < 3 {
				return now.Add(time.Minute)
			}
			return time.Time{}
		})
		check.Equal(t, "checks", checks, []time.Duration{0, time.Second, 61 * time.Second})
	})
}
