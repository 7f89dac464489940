package otlp_test

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

var backoff = contract{
	{"the curve, then the breaker's probes", func(r *rig) {
		r.start(otlp.WithoutGaps()) // and so without canaries
		r.collector.Script(slices.Repeat([]otlptest.Reply{unavailable}, 6)...)
		r.queue(1, 3)
		r.sleep(2 * time.Second)
		status := r.Status()
		check.Equal(r, "status", []any{status.State, status.Since, status.NextTry.Sub(r.began), status.WaitSource, status.Failures},
			[]any{telemetry.StateFailing, r.began, 6500 * time.Millisecond, telemetry.WaitBreaker, 5})
		r.sleep(time.Minute)
		r.wantRequestsAt(0, 100, 300, 700, 1500, 6500, 11500)

		attempts, call := r.recording.Attempts(), r.recording.Calls()[0]
		const ms = time.Millisecond
		check.Equal(r, "delays", attempts.Durations(telemetry.DelayKey), []time.Duration{100 * ms, 200 * ms, 400 * ms, 800 * ms, 1600 * ms, 3200 * ms})
		check.Equal(r, "waits", attempts.Durations(telemetry.WaitKey), []time.Duration{100 * ms, 200 * ms, 400 * ms, 800 * ms, 5000 * ms, 5000 * ms})
		check.Equal(r, "sources", attempts.Strings(telemetry.WaitSourceKey), []string{"curve", "curve", "curve", "curve", "breaker", "breaker", ""})
		check.Equal(r, "outcome", r.recording.Calls().Strings(telemetry.OutcomeKey), []string{"recovered"})
		check.Equal(r, "call's length", call.EndTime().Sub(call.StartTime()), 11500*ms)
		check.Equal(r, "transitions", r.recording.Transitions().Strings(telemetry.ToKey), []string{"open", "half_open", "open", "half_open", "closed"})
		check.Equal(r, "their causes name the error", r.recording.Transitions().Strings(telemetry.CauseKey)[:2], []string{attempts[0].Status().Description, ""})
		for _, transition := range r.recording.Transitions() {
			check.Equal(r, "link", transition.Links()[0].SpanContext, call.SpanContext())
		}
		r.wantReports("delivery is failing", 1)
		r.wantReports("delivery resumed after 11.5s", 1)
		r.wantReports("", 2)
	}},
	{"every retryable failure is retried", func(r *rig) {
		r.start(otlp.WithBreaker(100, time.Second), otlp.WithoutGaps())
		r.collector.Script(otlptest.Fail(429, ""), otlptest.Fail(502, ""), otlptest.Fail(503, ""), otlptest.Fail(504, ""), otlptest.Reset(), otlptest.Hang())
		r.queue(1, 3)
		r.sleep(time.Minute)
		r.wantRequestsAt(0, 100, 300, 700, 1500, 3100, 16300)
		r.wantAllArrived()
	}},
	{"a collector that went away gets everything within 6 s of its return", func(r *rig) {
		r.sender = open(r.T, r.signal, r.wire.options(r.T, r.collector)...) // with jitter
		r.queue(1, 1)
		r.collector.Stop()
		r.queue(10, 3)
		r.sleep(10 * time.Minute)
		check.Equal(r, "who chose a wait that the curve has caught up with", r.Status().WaitSource, telemetry.WaitBreaker)
		check.NoError(r, r.collector.Restart())
		r.sleep(6 * time.Second)
		r.wantAllArrived()
	}},
	{"a hint pauses every batch", func(r *rig) {
		r.start()
		r.collector.Script(otlptest.Throttle(30 * time.Second))
		for range 29 {
			r.queue(1, 2)
			r.sleep(time.Second)
		}
		r.wantRequestsAt(0)
		r.sleep(time.Second)
		r.wantAllArrived()
		check.Equal(r, "source", r.recording.Attempts().Strings(telemetry.WaitSourceKey)[0], "server")
	}},
	{"the longest of concurrent hints holds", func(r *rig) {
		if r.signal.name == "metrics" {
			r.Skip("metrics go one at a time")
		}
		r.start(otlp.WithoutSplitting())
		r.collector.Script(otlptest.Throttle(time.Second).After(2*time.Second),
			otlptest.Throttle(20*time.Second).After(2*time.Second), otlptest.Throttle(5*time.Second).After(3*time.Second))
		r.queue(3, 1)
		r.sleep(time.Minute)
		check.Equal(r, "the next request", r.requestTimes()[3] >= 23*time.Second, true)
		r.wantAllArrived()
	}},
	{"a hint is cut to the ceiling", func(r *rig) {
		r.start()
		r.collector.Script(otlptest.Throttle(100 * time.Hour))
		r.queue(1, 2)
		r.sleep(time.Hour)
		r.wantRequestsAt(0, 600_000)
	}},
	{"jitter only lengthens, by up to a fifth", func(r *rig) {
		r.sender = open(r.T, r.signal, append(r.wire.options(r.T, r.collector), otlp.WithTracerProvider(r.recording.TracerProvider), otlp.WithoutGaps())...)
		r.collector.Script(append([]otlptest.Reply{unavailable, unavailable}, slices.Repeat([]otlptest.Reply{otlptest.Throttle(10 * time.Second)}, 8)...)...)
		r.queue(1, 1)
		r.sleep(time.Hour)
		times, waits := r.requestTimes(), r.recording.Attempts().Durations(telemetry.WaitKey)
		for i, base := range append([]time.Duration{100 * time.Millisecond, 200 * time.Millisecond}, slices.Repeat([]time.Duration{10 * time.Second}, 8)...) {
			if gap := times[i+1] - times[i]; gap < base || gap > base+base/5 || gap != waits[i] {
				r.Errorf("wait %d was %v and recorded as %v, for a base of %v", i, gap, waits[i], base)
			}
		}
		if distinct := slices.Compact(waits[2:]); len(distinct) < 2 {
			r.Errorf("no jitter in %v", waits)
		}
	}},
	{"requests in flight start again from one", func(r *rig) {
		r.start(otlp.WithoutSplitting(), otlp.WithConcurrency(4))
		r.collector.Script(unavailable)
		r.collector.Always(otlptest.Accept().After(time.Second))
		r.queue(15, 1)
		r.sleep(time.Minute)
		perSecond := map[time.Duration]int{}
		for _, at := range r.requestTimes()[1:] {
			perSecond[at/time.Second]++
		}
		if r.signal.name == "metrics" {
			check.Equal(r, "order", accepted(r.collector), upTo(0, 15))
			check.Equal(r, "seconds taken", len(perSecond), 15)
		} else {
			check.Equal(r, "requests in each second", perSecond, map[time.Duration]int{0: 1, 1: 2, 2: 4, 3: 4, 4: 4})
		}
	}},
	{"batches that always fail hold up nothing", func(r *rig) {
		r.start()
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			if holdsBelow(req, 8) {
				return unavailable
			}
			return otlptest.Accept()
		})
		r.queue(8, 1)
		r.sleep(time.Minute)
		r.queue(10, 1)
		r.sleep(6 * time.Second)
		r.wantStats(otlp.Stats{Delivered: 10, Queued: 8})
	}},
	{"batches that always hang leave the others a slot", func(r *rig) {
		if r.signal.name == "metrics" {
			r.Skip("metrics leave in order")
		}
		r.start()
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			if holdsBelow(req, 6) {
				return otlptest.Hang()
			}
			return otlptest.Accept().After(20 * time.Millisecond)
		})
		r.queue(6, 1)
		for range 120 {
			r.queue(1, 1)
			r.sleep(time.Second)
		}
		if stats := r.Stats(); stats.Delivered < 100 {
			r.Errorf("of 120 good batches: %+v", stats)
		}
	}},
	{"a backlog of small batches shares requests, also after more failures", func(r *rig) {
		r.start()
		r.collector.Script(unavailable, otlptest.Accept(), unavailable, otlptest.Accept(), unavailable)
		r.queue(200, 1)
		r.sleep(time.Minute)
		r.wantAllArrived()
		check.Equal(r, "under 10 requests", len(r.collector.Requests()) < 10, true)
	}},
	{"a limiter paces the drain and nothing else", func(r *rig) {
		r.start(otlp.WithLimiter(resilience.NewLimiter(1, 1)))
		r.collector.Script(unavailable)
		r.queue(4, 1)
		r.sleep(10 * time.Second)
		r.queue(3, 1)
		r.wantRequestsAt(0, 100, 1100, 2100, 3100, 10000, 10000, 10000)
	}},
	{"a flapping collector does not flood the error handler", func(r *rig) {
		r.start()
		for range 25 {
			r.collector.Script(unavailable, unavailable)
			r.queue(1, 1)
			r.sleep(2 * time.Second)
		}
		r.wantReports("delivery is failing", 2)
		r.wantReports("delivery resumed", 2)
	}},
	{"one failure is not reported if the retry succeeds, unless the wait is long", func(r *rig) {
		r.start()
		for _, reply := range []otlptest.Reply{unavailable, otlptest.Reset(), otlptest.Throttle(3 * time.Second)} {
			r.collector.Script(reply)
			r.queue(1, 1)
			r.sleep(time.Minute)
		}
		r.wantReports("", 0)
		r.collector.Script(otlptest.Throttle(time.Minute))
		r.queue(1, 1)
		r.sleep(10 * time.Second)
		r.wantReports("delivery is failing", 1)
	}},
	{"success spans can be left out", func(r *rig) {
		r.start(otlp.WithoutSuccessSpans(), otlp.WithName("quiet"))
		r.collector.Script(otlptest.Accept(), unavailable, otlptest.Accept(), otlptest.Partial(1, "too old"))
		r.queue(2, 2)
		r.sleep(time.Second)
		check.ErrorIs(r, r.export(2), otlp.ErrRejected)
		r.sleep(time.Second)
		check.Equal(r, "outcomes", r.recording.Calls().Strings(telemetry.OutcomeKey), []string{"recovered", "ok"})
		check.Equal(r, "lost", r.recording.Calls().Strings(telemetry.LostKey), []string{"", "1"})
		check.Equal(r, "why", r.recording.Calls().Strings(telemetry.LossMessageKey), []string{"", "too old"})
		check.Equal(r, "attempts", r.recording.Attempts().Strings(telemetry.AttemptKey), []string{"1", "2", "1"})
		check.Equal(r, "attempts counted", r.recording.Metric(r, "holdfast.retry.attempts"), 4)
	}},
}
