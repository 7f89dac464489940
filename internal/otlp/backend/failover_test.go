package backend_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/resilience"
)

var (
	start = time.Unix(1000, 0)
	up    = wire.Result{}
	down  = wire.Result{Meaning: wire.Meaning{Verdict: wire.NotNow}, Err: errors.New("no")}
)

func newGroup(n int) *backend.Group {
	var all []*backend.Destination
	for range n {
		all = append(all, backend.New("", nil, backend.Config{
			Policy: resilience.Forever().Base(100 * time.Millisecond).Cap(5 * time.Second), BreakerFailures: 5, BreakerOpenFor: 5 * time.Second,
			HintCeiling: time.Hour, Concurrency: 4, AttemptTimeout: 10 * time.Second,
		}, nil))
	}
	return backend.NewGroup(all...)
}

// play offers a request every 100 ms for d, and returns the switches.
func play(g *backend.Group, d time.Duration, answer func(index int, at time.Duration) wire.Result) (switches []string) {
	for at := time.Duration(0); at < d; at += 100 * time.Millisecond {
		now := start.Add(at)
		if route, ok, _ := g.Route(true, now); ok {
			result := answer(route.Index, at)
			route.To.Complete(g.Acquire(route, 0, now), &result, backend.Judgment{}, now)
			if s, ok := g.Update(route, &result, now); ok {
				switches = append(switches, fmt.Sprint(at, " ", s.From, ">", s.To, " ", s.Reason))
			}
		}
	}
	return switches
}

func TestTheFirstThatWorksIsUsed(t *testing.T) {
	switches := play(newGroup(3), time.Minute, func(index int, at time.Duration) wire.Result {
		switch {
		case index == 0 && at < 20*time.Second:
			return down
		case index == 1 && at < time.Second:
			return wire.Result{Meaning: down.Meaning, Err: down.Err, Hint: 10 * time.Second}
		}
		return up
	})
	check.Equal(t, "switches", switches, []string{"300ms 0>1 failing", "400ms 1>2 throttled", "13.4s 2>1 recovered", "26.7s 1>0 recovered"})
}

func TestADestinationThatKeepsFailingIsHeldDown(t *testing.T) {
	// The primary answers for 2 s, fails for 2 s, and so on.
	switches := play(newGroup(2), 5*time.Minute, func(index int, at time.Duration) wire.Result {
		if index == 0 && at%(4*time.Second) >= 2*time.Second {
			return down
		}
		return up
	})
	check.Equal(t, "switches", len(switches), 1)
}

func TestAProbeIsShortAndAlone(t *testing.T) {
	g := newGroup(2)
	play(g, time.Second, func(index int, _ time.Duration) wire.Result { return []wire.Result{down, up}[index] })
	now := start.Add(time.Minute)
	probe, _, _ := g.Route(true, now)
	permit := g.Acquire(probe, 0, now)
	next, _, _ := g.Route(true, now)
	check.Equal(t, "routes", []any{probe.Index, probe.Standby, permit.TimesOut.Sub(now), next.Index}, []any{0, true, 3 * time.Second, 1})
}

func TestOneDestinationIsNeverLeft(t *testing.T) {
	g := newGroup(1)
	switches := play(g, time.Minute, func(int, time.Duration) wire.Result { return down })
	_, abandoned := g.Abandon(start)
	check.Equal(t, "switches", []any{len(switches), abandoned, g.Health().Failing}, []any{0, false, true})
}

func TestAnOutageGoesOnThroughASwitchToADestinationThatFails(t *testing.T) {
	g := newGroup(2)
	switches := play(g, time.Second, func(int, time.Duration) wire.Result { return down })
	status := g.Status(false, start.Add(time.Second))
	check.Equal(t, "switches", switches, []string{"300ms 0>1 failing"})
	check.Equal(t, "failing since", []time.Time{status.Since, status.Failover.Destinations[1].Since}, []time.Time{start, start.Add(400 * time.Millisecond)})
}
