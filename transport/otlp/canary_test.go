package otlp_test

import (
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// Once a backend has stored a point, it refuses older ones. So if refusals end while data is
// deferred, the oldest must be what it gets next, after any wait.
func TestRefusalsThatEndDuringAWaitCostNoOrder(t *testing.T) {
	for _, status := range []int{400, 500, 503} {
		inBubble(t, metrics, protobufWire, func(r *rig) {
			m := (&model{status: status, latency: 20 * time.Millisecond, refusesProgram: true}).serve(r)
			r.start()
			m.steadily(r, 6, 10*time.Second, 2*time.Minute)
			check.Equal(r, "most is deferred", r.Status().Deferred.Items >= 60, true)
			var answered time.Time
			var waited bool
			for _, req := range r.collector.Requests() {
				waited, answered = (waited || req.Time.After(answered)) && !holdsBelow(req, 6), req.Time.Add(m.latency)
				if waited && !isCanary(req) {
					r.Errorf("status %d: items %v went after a wait, and before the oldest batch", status, idsIn(req))
				}
			}
		})
	}
}

// An item from further back in line would pass here, and make those before it too late.
func TestCanariesThatFailedInAnOutageCostNoOrder(t *testing.T) {
	for probes := range time.Duration(4) { // since canaries and such items take turns
		inBubble(t, metrics, protobufWire, func(r *rig) {
			m := (&model{status: 400, down: true, strictOrder: true, bad: below(4)}).serve(r)
			r.start()
			m.steadily(r, 4, 5*time.Second, time.Minute+probes*5*time.Second)
			m.change(func() { m.down = false })
			r.sleep(time.Minute)
			m.wantGoodData(r, 0)
			m.wantBatchesInOrder(r)
		})
	}
}

// Prometheus refuses every point that is an hour behind its newest, of whatever series.
func TestACanaryMakesNoPointTooOld(t *testing.T) {
	inBubble(t, metrics, protobufWire, func(r *rig) {
		const every, batches, newestStored = 10 * time.Minute, 24, 14
		r.start(otlp.WithMaxAge(24*time.Hour), otlp.WithPolicy(resilience.Forever().Base(time.Minute).Cap(time.Minute)))
		r.collector.Always(unavailable)
		for range batches {
			r.offer(1, 1)
			r.sleep(every)
		}
		newest := r.began.Add(newestStored * every) // one request comes at a time
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			var at time.Time
			if isCanary(req) {
				at = canaryTime(req)
			} else {
				at = r.began.Add(time.Duration(idsIn(req)[0]) * every)
			}
			if newest.Sub(at) > time.Hour {
				return otlptest.Fail(400, "out of bounds")
			} else if at.After(newest) {
				newest = at
			}
			return otlptest.Accept()
		})
		r.sleep(20 * time.Minute)
		check.Equal(r, "points", accepted(r.collector), upTo(newestStored-int(time.Hour/every), batches))
	})
}

func canaryTime(req otlptest.Request) time.Time {
	return req.Metrics.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().At(0).Gauge().DataPoints().At(0).Timestamp().AsTime()
}

// A canary may be the first request after an outage. But one with the backlog's time may be too
// old itself, under the status of the outage.
func TestFewCanariesOfALongOutageAreNewerThanTheBacklog(t *testing.T) {
	for _, status := range []int{500, 503} {
		inBubble(t, metrics, protobufWire, func(r *rig) {
			r.start(otlp.WithMaxAge(24*time.Hour), otlp.WithPolicy(resilience.Forever().Base(time.Minute).Cap(time.Minute)))
			r.collector.Always(otlptest.Fail(status, "no"))
			r.offer(1, 1)
			r.sleep(2 * time.Hour)
			before := len(r.collector.Requests())
			r.sleep(3 * time.Hour)
			canaries := slices.DeleteFunc(r.collector.Requests()[before:], func(req otlptest.Request) bool { return !isCanary(req) })
			all := len(canaries)
			newer := len(slices.DeleteFunc(canaries, func(req otlptest.Request) bool { return !canaryTime(req).After(r.began) }))
			if newer == 0 || newer > all/10 {
				r.Errorf("status %d: %d of %d canaries are newer", status, newer, all)
			}
		})
	}
}

func TestAHealthyExporterSendsNoCanary(t *testing.T) {
	everywhere(t, func(r *rig) {
		m := (&model{latency: 300 * time.Millisecond}).serve(r)
		r.start()
		m.steadily(r, 5, time.Minute, 10*time.Minute)
		check.Equal(r, "requests", m.count(&m.requests), 10)
	})
}

func TestACanaryHasNothingOfTheProgramAndIsInNoCount(t *testing.T) {
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "host.name=secret")
	everywhere(t, func(r *rig) {
		(&model{status: 400, refusesProgram: true}).serve(r)
		r.start()
		check.ErrorHas(r, r.export(1), "still queued", "computer says no")
		r.sleep(time.Second)
		canaries := slices.DeleteFunc(r.collector.Requests(), func(req otlptest.Request) bool { return !isCanary(req) })
		check.Equal(r, "canaries, and their items", []int{len(canaries), canaries[0].Items}, []int{1, 1})
		check.Equal(r, "it is small", canaries[0].Bytes < 600, true)
		r.wantStats(otlp.Stats{Queued: 1})
		check.ErrorIs(r, r.ForceFlush(r.Context()), otlp.ErrQueued)
		check.ErrorHas(r, r.Shutdown(r.Context()), "1 ", "dropped", "computer says no")
		r.wantElapsed(time.Second)
	})
}

func TestAnItemInPlaceOfACanaryPassesARateLimit(t *testing.T) {
	for _, signal := range []signal{traces, logs, metrics} {
		for _, c := range []struct {
			status, tooSoon int
			withoutGaps     bool
		}{{504, 429, true}, {504, 429, false}, {400, 503, false}} {
			inBubble(t, signal, protobufWire, func(r *rig) {
				m := &model{status: c.status, maxItems: 10, refusesCanary: true, latency: 20 * time.Millisecond, spacing: 100 * time.Millisecond, tooSoon: c.tooSoon}
				m.serve(r)
				if c.withoutGaps {
					r.always = append(r.always, otlp.WithoutGaps())
				}
				r.start(otlp.WithoutSuccessSpans())
				m.steadily(r, 16, 30*time.Second, 3*time.Minute)
				m.wantGoodData(r, 0)
			})
		}
	}
}
