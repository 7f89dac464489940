package receive

import (
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast/telemetry"
)

// quietPeriod is the least time between two reports of one problem.
const quietPeriod = 30 * time.Second

// A Tally counts refused requests, and says which are worth a report. The zero
// value is ready, and is safe for concurrent use.
type Tally struct {
	mu       sync.Mutex
	problems map[string]problem
	total    int
	// The present run of refusals ends when none has come for a quiet period.
	run             int
	runSince, runAt time.Time
	latest          Answer
}

type problem struct {
	unreported int
	nextReport time.Time
}

// Add counts an answer. If it is time to report its problem, Add returns how many
// requests have had that since the last report, and otherwise zero.
func (t *Tally) Add(a Answer, now time.Time) (report int) {
	if a.Problem == "" {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.problems == nil {
		t.problems = map[string]problem{}
	}
	if now.Sub(t.runAt) >= quietPeriod {
		t.run, t.runSince = 0, now
	}
	t.total, t.run, t.runAt, t.latest = t.total+1, t.run+1, now, a

	p := t.problems[a.Problem]
	p.unreported++
	if !now.Before(p.nextReport) {
		report, p = p.unreported, problem{nextReport: now.Add(quietPeriod)}
	}
	t.problems[a.Problem] = p
	return report
}

// Total returns the number of refusals.
func (t *Tally) Total() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.total
}

// Status implements [telemetry.Reporter]. It is failing while refusals go on.
func (t *Tally) Status() telemetry.Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := telemetry.Status{Name: "relay.requests", Component: "receiver", State: telemetry.StateHealthy, Since: t.runAt}
	if t.total > 0 {
		s.LastError, s.LastErrorType = fmt.Sprintf("%d refused in all; the latest: %s", t.total, t.latest.Message), t.latest.Problem
	}
	if time.Since(t.runAt) < quietPeriod {
		s.State, s.Since, s.Failures = telemetry.StateFailing, t.runSince, t.run
	}
	return s
}
