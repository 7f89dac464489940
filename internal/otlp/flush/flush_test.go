package flush_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/flush"
)

var start = time.Unix(1000, 0)

func at(seconds float64) time.Time { return start.Add(time.Duration(seconds * float64(time.Second))) }

// play runs a flush whose batches never finish, and returns what it canceled, and when and
// why it stopped. With nothing in flight, every try fails at once.
func play(f flush.Flush, facts flush.Facts, spent bool, progress time.Time) (story string) {
	facts.Now, facts.Pending = start, true
	silent := len(facts.InFlight) > 0
	if f.Begin(facts); spent {
		var before flush.Flush
		before.Begin(flush.Facts{Now: at(-10)})
		f.Continue(&before)
	}
	for range 1000 {
		if facts.Now.Equal(progress) {
			f.Progressed(progress)
		}
		if !f.Deadline.IsZero() && !facts.Now.Before(f.Deadline) {
			facts.Interrupted = context.DeadlineExceeded
		}
		switch step := f.Next(facts); step.Action {
		case flush.Wait:
			facts.Now = step.Until
			if !f.Deadline.IsZero() && facts.Now.After(f.Deadline) {
				facts.Now = f.Deadline
			}
		case flush.Resend, flush.Redial:
			story += fmt.Sprint("again at ", facts.Now.Sub(start), "; ")
			facts.InFlight = slices.Replace(slices.Clone(facts.InFlight), step.Request, step.Request+1, flush.Request{Started: facts.Now})
		case flush.Stop, flush.Done:
			return story + fmt.Sprint(facts.Now.Sub(start), " ", step.Reason)
		case flush.Hurry:
			if !silent {
				f.TryFailed(facts.Now)
			}
		}
	}
	return "it never stops"
}

func TestWhenAFlushStops(t *testing.T) {
	force, final := flush.Flush{}, flush.Flush{Final: true}
	until := func(f flush.Flush, seconds float64) flush.Flush {
		f.Deadline = at(seconds)
		return f
	}
	sent := func(r flush.Request) []flush.Request { return []flush.Request{r} }
	stale, probe := sent(flush.Request{Started: start, MayBeStale: true}), flush.Request{Started: at(-1), ForFlush: true}
	const silent, late = " no progress in 10s", " context deadline exceeded"
	for name, tc := range map[string]struct {
		flush    flush.Flush
		facts    flush.Facts
		spent    bool
		progress time.Time
		want     string
	}{
		"when patience runs out":         {flush: force, want: "10s" + silent},
		"sooner without a backend":       {flush: final, facts: flush.Facts{Unreachable: true}, want: "5s no progress in 5s"},
		"unless patience is set":         {flush: flush.Flush{Patience: 7 * time.Second}, facts: flush.Facts{Unreachable: true}, want: "7s no progress in 7s"},
		"later after progress":           {flush: force, progress: at(3), want: "13s" + silent},
		"at its deadline":                {flush: until(force, 3), want: "3s" + late},
		"which may replace patience":     {flush: flush.Flush{Final: true, Deadline: at(25), ToDeadline: true}, want: "25s" + late},
		"after one try in a long outage": {flush: force, facts: flush.Facts{FailingSince: at(-10)}, want: "0s the last try failed"},
		"which is not for Shutdown":      {flush: final, facts: flush.Facts{FailingSince: at(-60)}, want: "10s" + silent},
		"unless a flush has just waited": {flush: final, spent: true, want: "0s" + silent},
		"at once for a long hint":        {flush: final, facts: flush.Facts{HintEnds: at(11)}, want: "0s the collector asked for a pause of 11s more"},
		"or one past the deadline":       {flush: until(final, 3), facts: flush.Facts{HintEnds: at(4)}, want: "0s the collector asked for a pause of 4s more"},
		"but not for one before it":      {flush: until(force, 60), facts: flush.Facts{HintEnds: at(30)}, want: "40s" + silent},
		"having tried a new connection":  {flush: final, facts: flush.Facts{InFlight: stale}, want: "again at 10s; 11s" + silent},
		"in time for its deadline":       {flush: until(final, 2), facts: flush.Facts{InFlight: stale}, want: "again at 1.8s; 2s" + late},
		"but not for a slow backend":     {flush: until(final, 6), facts: flush.Facts{InFlight: stale, Latency: time.Second}, want: "6s" + late},
		"having resent what was passed":  {flush: final, facts: flush.Facts{InFlight: sent(flush.Request{Started: at(-1), Overtaken: true})}, want: "again at 1s; 11s" + silent},
		"or an old probe":                {flush: final, facts: flush.Facts{InFlight: sent(probe), FailingSince: at(-2)}, want: "again at 1s; 11s" + silent},
		"but not another flush's":        {flush: force, facts: flush.Facts{InFlight: sent(probe), FailingSince: at(-2)}, want: "11s" + silent},
	} {
		check.Equal(t, name, play(tc.flush, tc.facts, tc.spent, tc.progress), tc.want)
	}
}
