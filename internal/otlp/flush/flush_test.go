package flush_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/flush"
)

var start = time.Unix(1000, 0)

func at(seconds float64) time.Time { return start.Add(time.Duration(seconds * float64(time.Second))) }

// play runs a flush whose batches never finish, and returns when it redialed and
// when and why it stopped. change may alter the facts before each step.
func play(f flush.Flush, facts flush.Facts, waited time.Duration, change func(*flush.Facts)) (story string) {
	facts.Now, facts.Pending = start, true
	state := flush.Begin(f, facts, waited, false)
	for range 1000 {
		facts.Progressed, facts.Failed = false, false
		if change != nil {
			change(&facts)
		}
		var step flush.Step
		switch state, step = flush.Next(state, facts); step.Action {
		case flush.Wait:
			facts.Now = step.Until
		case flush.Redial:
			story += fmt.Sprint("redial at ", facts.Now.Sub(start), "; ")
		case flush.Stop, flush.Done:
			return story + fmt.Sprint(facts.Now.Sub(start), " ", step.Reason)
		case flush.Hurry:
		}
	}
	return "it never stops"
}

func TestWhenAFlushStops(t *testing.T) {
	force, final := flush.Flush{Patience: 5 * time.Second}, flush.Flush{Patience: 5 * time.Second, Final: true}
	until := func(f flush.Flush, seconds float64) flush.Flush {
		f.Deadline = at(seconds)
		return f
	}
	fails := func(f *flush.Facts) { f.Failed = true }
	const silent = " no progress in 5s"
	for name, tc := range map[string]struct {
		flush  flush.Flush
		facts  flush.Facts
		waited time.Duration
		change func(*flush.Facts)
		want   string
	}{
		"when all is finished":        {flush: force, change: func(f *flush.Facts) { f.Pending = f.Now.Before(at(2)) }, want: "2s <nil>"},
		"when patience runs out":      {flush: force, change: fails, want: "5s" + silent},
		"later after progress":        {flush: force, change: func(f *flush.Facts) { f.Progressed = f.Now.Equal(at(3)) }, want: "8s" + silent},
		"when its context ends":       {flush: force, facts: flush.Facts{Interrupted: context.Canceled}, want: "0s context canceled"},
		"after one try with a spool":  {flush: force, facts: flush.Facts{Durable: true}, change: fails, want: "0s the last try failed"},
		"after one in a long outage":  {flush: force, facts: flush.Facts{FailingSince: at(-5)}, change: fails, want: "0s the last try failed"},
		"patiently with a spool":      {flush: final, facts: flush.Facts{Durable: true}, want: "5s" + silent},
		"soon if that one hangs":      {flush: final, facts: flush.Facts{Durable: true, Hanging: true}, want: "1s" + silent},
		"sooner after another flush":  {flush: final, waited: 3 * time.Second, want: "2s" + silent},
		"but with time for one try":   {flush: final, facts: flush.Facts{Latency: time.Second}, waited: time.Minute, want: "4s" + silent},
		"which is only for Shutdown":  {flush: force, waited: time.Minute, want: "5s" + silent},
		"at once for a long hint":     {flush: until(force, 60), facts: flush.Facts{HintEnds: at(30)}, want: "0s the collector asked for a pause of 30s more"},
		"that Shutdown waits out":     {flush: until(final, 60), facts: flush.Facts{HintEnds: at(30)}, want: "35s" + silent},
		"unless there is a spool":     {flush: until(final, 60), facts: flush.Facts{HintEnds: at(30), Durable: true}, want: "0s the collector asked for a pause of 30s more"},
		"having tried a new socket":   {flush: final, facts: flush.Facts{MayBeStale: true}, want: "redial at 5s; 6s" + silent},
		"in time for its deadline":    {flush: until(final, 2), facts: flush.Facts{MayBeStale: true}, want: "redial at 1.6s; 5s" + silent},
		"but not for a slow backend":  {flush: final, facts: flush.Facts{MayBeStale: true, Latency: time.Second}, want: "5s" + silent},
		"nor once it has had answers": {flush: final, facts: flush.Facts{MayBeStale: true}, change: func(f *flush.Facts) { f.Progressed = f.Now.Equal(at(1)) }, want: "6s" + silent},
	} {
		check.Equal(t, name, play(tc.flush, tc.facts, tc.waited, tc.change), tc.want)
	}
}

func TestWhichRequestsHang(t *testing.T) {
	force, final := flush.Flush{Patience: 5 * time.Second}, flush.Flush{Patience: 5 * time.Second, Final: true}
	healthy, failing := flush.Facts{Now: start}, flush.Facts{Now: start, FailingSince: at(-60)}
	request := func(age, timeout float64, forFlush bool) flush.Request {
		return flush.Request{Started: at(-age), TimesOut: at(timeout - age), ForFlush: forFlush}
	}
	check.Equal(t, "a young probe", force.Hangs(request(0.5, 10, false), failing), false)
	check.Equal(t, "an old probe", force.Hangs(request(1, 10, false), failing), true)
	check.Equal(t, "an earlier flush's", force.Hangs(request(6, 60, true), failing), false)
	check.Equal(t, "the same at Shutdown", final.Hangs(request(6, 60, true), failing), true)
	check.Equal(t, "a slow one that will time out soon", force.Hangs(request(6, 10, false), healthy), false)
	check.Equal(t, "one that will not", force.Hangs(request(6, 60, false), healthy), true)
}
