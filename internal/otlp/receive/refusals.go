package receive

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/telemetry"
)

// Refusals counts refused requests, and says which are worth a report. The zero
// value is ready, and is safe for concurrent use.
type Refusals struct {
	throttle observe.Throttle

	mu    sync.Mutex
	total int
	// The present run of refusals ends when none has come for a quiet period.
	run             int
	runSince, runAt time.Time
	// byReason has the latest first. Problems come from a small set.
	byReason []telemetry.Refusal
}

// Add counts a response. If it is time to report its problem, Add returns how many
// requests have had that since the last report, and otherwise zero.
func (r *Refusals) Add(resp Response, now time.Time) (report int) {
	if resp.Problem == "" {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.runAt) >= observe.QuietPeriod {
		r.run, r.runSince = 0, now
	}
	r.total, r.run, r.runAt = r.total+1, r.run+1, now
	sum := telemetry.Refusal{Reason: resp.Problem, First: now}
	if i := slices.IndexFunc(r.byReason, func(other telemetry.Refusal) bool { return other.Reason == resp.Problem }); i >= 0 {
		sum = r.byReason[i]
		r.byReason = slices.Delete(r.byReason, i, i+1)
	}
	sum.Requests, sum.Items, sum.Message, sum.Last = sum.Requests+1, sum.Items+resp.Returned, resp.Message, now
	r.byReason = slices.Insert(r.byReason, 0, sum)
	return r.throttle.Allow(resp.Problem, now)
}

// Total returns the number of refusals.
func (r *Refusals) Total() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.total
}

// Status implements [telemetry.Reporter]. It is failing while refusals go on.
func (r *Refusals) Status() telemetry.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := telemetry.Status{Name: "relay.requests", Component: "receiver", State: telemetry.StateHealthy, Since: r.runAt}
	if r.total > 0 {
		s.LastError, s.LastErrorType = fmt.Sprintf("%d refused in all; the latest: %s", r.total, r.byReason[0].Message), r.byReason[0].Reason
		s.Refusals = &telemetry.Refusals{ByReason: slices.Clone(r.byReason)}
	}
	if time.Since(r.runAt) < observe.QuietPeriod {
		s.State, s.Since, s.Failures = telemetry.StateFailing, r.runSince, r.run
	}
	return s
}
