package backend_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// redials is a wire that notes whether each request was told to redial.
type redials []bool

func (r *redials) Send(_ context.Context, req wire.Request) wire.Result {
	*r = append(*r, req.Redial)
	return wire.Result{}
}
func (*redials) Close() error { return nil }

type rig struct {
	*backend.Destination
	now     time.Time
	redials redials
}

func newRig() *rig {
	r := &rig{now: time.Unix(1000, 0)}
	r.Destination = backend.New("", nil, backend.Config{
		Policy: resilience.Forever().Base(100 * time.Millisecond).Cap(5 * time.Second), BreakerFailures: 5, BreakerOpenFor: 5 * time.Second,
		HintCeiling: time.Minute, Concurrency: 4, AttemptTimeout: 10 * time.Second, MergeBytes: 1 << 20,
	}, &r.redials)
	return r
}

func result(v wire.Verdict) *wire.Result {
	return &wire.Result{Meaning: wire.Meaning{Verdict: v}, Err: errors.New("no")}
}

// start waits for capacity, and returns the permit and how long that took.
func (r *rig) start() (backend.Permit, time.Duration) {
	began := r.now
	if _, ok, again := r.Capacity(r.now); !ok {
		r.now = again
	}
	p := r.Acquire(100, backend.NoCheck, r.now)
	r.Send(context.Background(), p, wire.Request{})
	return p, r.now.Sub(began)
}

// answer makes one request after the other, and returns the wait before each.
func (r *rig) answer(results ...*wire.Result) (waits []time.Duration) {
	for _, res := range results {
		p, wait := r.start()
		r.Complete(p, res, backend.Judgment{}, r.now)
		waits = append(waits, wait/time.Millisecond)
	}
	return waits
}

func (r *rig) slots() int {
	c, _, _ := r.Capacity(r.now.Add(time.Hour))
	return c.Slots
}

var ok, notNow = result(wire.Accepted), result(wire.NotNow)

func TestAnOutageFollowsTheCurveAndThenTheBreaker(t *testing.T) {
	r := newRig()
	waits := r.answer(notNow, result(wire.Unclear), notNow, notNow, notNow, notNow)
	check.Equal(t, "waits", waits, []time.Duration{0, 100, 200, 400, 800, 5000})
	h := r.Health()
	check.Equal(t, "health", []any{h.Failing, h.Since, h.BreakerOpen, h.PausedBy, r.slots()}, []any{true, time.Unix(1000, 0), true, telemetry.WaitBreaker, 1})
	r.answer(ok, ok)
	check.Equal(t, "after two successes", []any{r.Health().Failing, r.slots()}, []any{false, 3})
	check.Equal(t, "redials", r.redials, redials{false, true, true, true, true, true, true, false})
}

func TestRequestsInFlightTogetherFailAsOne(t *testing.T) {
	r := newRig()
	var permits []backend.Permit
	for range 4 {
		p, _ := r.start()
		permits = append(permits, p)
	}
	_, open, _ := r.Capacity(r.now)
	check.Equal(t, "room for a fifth", open, false)
	for _, p := range permits[:3] {
		r.Complete(p, notNow, backend.Judgment{}, r.now)
	}
	r.Complete(permits[3], ok, backend.Judgment{}, r.now)
	check.Equal(t, "failures, which a late success does not clear", r.Health().Failures, 1)
}

func TestFailuresAmongSuccessesPauseNothingUntilTheyAreMany(t *testing.T) {
	r := newRig()
	waits := r.answer(ok, notNow, notNow, notNow)
	check.Equal(t, "waits and health", []any{waits, r.Health().Failing, r.slots()}, []any{[]time.Duration{0, 0, 0, 0}, false, 4})
	r.answer(notNow)
	check.Equal(t, "failing", r.Health().Failing, true)

	r = newRig()
	r.answer(ok)
	r.now = r.now.Add(time.Second)
	r.answer(notNow)
	check.Equal(t, "failing when the success is long past", r.Health().Failing, true)
}

func TestAFailureThatIsNotTheBackendsIsNotCounted(t *testing.T) {
	r := newRig()
	slow, _ := r.start()
	r.answer(ok)
	r.now = r.now.Add(10 * time.Second)
	r.Complete(slow, notNow, backend.Judgment{}, r.now)
	blamed, _ := r.start()
	r.Complete(blamed, notNow, backend.Judgment{Inconclusive: true}, r.now)
	check.Equal(t, "failures", r.Health().Failures, 0)
}

func TestACheckWaitsOnlyForAHintAndEndsNoPause(t *testing.T) {
	for hint, wait := range map[time.Duration]time.Duration{0: 0, time.Minute: time.Minute} {
		r := newRig()
		r.answer(notNow, notNow)
		p, _ := r.start()
		refusal := *notNow
		refusal.Hint = hint
		r.Complete(p, &refusal, backend.Judgment{Check: true}, r.now)
		_, early, _ := r.Capacity(r.now.Add(wait - 1))
		room, open, _ := r.Capacity(r.now.Add(wait))
		check.Equal(t, "room before and at that time, and for what", []bool{early && hint > 0, open, room.Check == backend.Canary}, []bool{false, true, true})
		r.Complete(r.Acquire(0, backend.Canary, r.now), ok, backend.Judgment{}, r.now)
		_, open, _ = r.Capacity(r.now)
		check.Equal(t, "room, and failing", []bool{open, r.Health().Failing}, []bool{false, true})
	}
}

func TestAHintHoldsAgainstAFlushUpToTheCeiling(t *testing.T) {
	r := newRig()
	hinted := result(wire.NotNow)
	hinted.Hint = time.Hour
	r.answer(ok, hinted)
	r.Hurry(r.now)
	check.Equal(t, "wait", r.answer(notNow), []time.Duration{60_000})
	r.Hurry(r.now)
	check.Equal(t, "wait after an ordinary failure", r.answer(ok), []time.Duration{0})
}

func TestALaterFailureDoesNotShortenAHint(t *testing.T) {
	r := newRig()
	first, _ := r.start()
	second, _ := r.start()
	hinted := result(wire.BadData)
	hinted.Hint = time.Minute
	r.Complete(first, hinted, backend.Judgment{}, r.now)
	r.Complete(second, notNow, backend.Judgment{}, r.now.Add(2*time.Second))
	check.Equal(t, "wait", r.answer(ok), []time.Duration{60_000})
}
