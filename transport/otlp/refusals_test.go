package otlp_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	otlpwire "github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
)

// withoutPatterns empties the table of backends' messages for the rest of the test.
func withoutPatterns(t *testing.T) {
	patterns := otlpwire.Patterns
	otlpwire.Patterns = otlpwire.PatternTable{}
	t.Cleanup(func() { otlpwire.Patterns = patterns })
}

// TestRefusals holds the exporters to good data's arrival, whatever a backend says. The
// signals of a case take turns with its statuses, with memory and a spool, and with and
// without the table of messages. In a soak each signal meets all of those.
func TestRefusals(t *testing.T) {
	const variants = 4
	for row, c := range refusals {
		t.Run(c.name, func(t *testing.T) {
			for round := range check.Scale(1, 1, variants*len(c.statuses)) {
				everywhere(t, func(r *rig) {
					place := slices.IndexFunc(signals, func(s signal) bool { return s.name == r.signal.name })
					status, variant := c.statuses[(place+round/variants)%len(c.statuses)], row+place+round
					spooled, patterns := variant&1 == 1, variant&2 == 0
					r.Logf("status %d, spooled %t, patterns %t", status, spooled, patterns)
					if spooled {
						r.always = append(r.always, otlp.WithSpool(r.TempDir()))
					}
					if !patterns {
						withoutPatterns(r.T)
					}
					r.always = append(r.always, otlp.WithoutSuccessSpans())
					c.test(r, (&model{status: status, latency: 20 * time.Millisecond}).serve(r))
				})
			}
		})
	}
}

func below(n int) func(int) bool { return func(id int) bool { return id < n } }

var refusals = []struct {
	name     string
	statuses []int
	test     func(*rig, *model)
}{
	{"a limit on items is learned", []int{400, 429, 500, 503}, func(r *rig, m *model) {
		m.maxItems = 200
		r.start()
		m.steadily(r, 1500, 10*time.Second, check.Scale(30*time.Second, time.Minute, 5*time.Minute))
		m.wantGoodData(r, 0)
		m.wantAtMost(r, "refusals", &m.refusals, 20)
		if r.ordered() {
			m.wantBatchesInOrder(r)
		}
		limit := r.Status().Pace.MaxRequestItems
		check.Equal(r, fmt.Sprint("the limit of ", limit, " is close"), 100 < limit && limit <= 200, true)
		check.Equal(r, "the metric", r.recording.Metric(r, "holdfast.backend.max_request_items"), int64(limit))
		r.wantReports("the backend refuses large requests", 1)
	}},
	{"a limit on bytes is learned, and forgotten when it is lifted", []int{413, 400, 503}, func(r *rig, m *model) {
		m.maxBytes, r.padding = 30_000, strings.Repeat("x", 2000)
		r.start()
		m.steadily(r, 50, 5*time.Second, time.Minute)
		m.wantGoodData(r, 0)
		before := m.count(&m.refusals)
		m.steadily(r, 50, 5*time.Second, 30*time.Second)
		m.wantAtMost(r, "refusals", &m.refusals, before+1)
		m.change(func() { m.maxBytes = 0 })
		m.steadily(r, 50, 5*time.Second, 3*time.Minute)
		check.Equal(r, "the limit", r.Status().Pace.MaxRequestBytes, 0)
	}},
	{"a backlog that is partly too old", []int{400, 409}, func(r *rig, m *model) {
		every, maxAge := check.Scale(time.Minute, 20*time.Second, 4*time.Second), check.Scale(4*time.Minute, 10*time.Minute, time.Hour)
		m.down, m.maxAge, m.strictOrder, m.words = true, maxAge, r.signal.name == "metrics", "timestamp is too old"
		r.start(otlp.WithMaxAge(24 * time.Hour))
		m.steadily(r, 4, every, maxAge*3/2)
		m.change(func() { m.down = false })
		m.steadily(r, 4, every, 2*time.Minute)
		m.wantGoodData(r, 4*int((maxAge/2+2*time.Minute)/every))
		if m.strictOrder {
			m.wantBatchesInOrder(r)
		}
	}},
	{"good data passes 100 bad batches", []int{400, 500}, func(r *rig, m *model) {
		m.bad = below(500)
		r.start()
		for range 105 {
			m.export(r, 5)
		}
		r.sleep(30*time.Second - time.Since(r.began))
		m.wantGoodData(r, 0)
		m.wantAtMost(r, "canaries", &m.canaries, 10)
		status := r.Status()
		check.Equal(r, "state and items at fault", []any{status.State, status.Deferred.Items + status.Items.Rejected}, []any{telemetry.StateHealthy, int64(500)})
	}},
	{"one sender's bad requests cost another nothing", []int{400, 500}, func(r *rig, m *model) {
		m.bad, m.latency = func(id int) bool { return id%25 > 0 }, 5*time.Millisecond
		r.start(otlp.WithAnswerWait(time.Millisecond))
		for range check.Scale(5, 20, 179) {
			m.export(r, 1)
			m.steadily(r, 2, time.Second/12, 990*time.Millisecond)
		}
		m.wantGoodData(r, 0)
		if m.status == 400 && r.Stats().Queued > 200 {
			r.Errorf("bad data piles up: %+v", r.Stats())
		}
	}},
	{"a batch that is always retryable holds up nothing for long, and is never rejected", []int{503, 504, 429}, func(r *rig, m *model) {
		m.bad = below(10)
		r.start()
		m.steadily(r, 10, 5*time.Second, 30*time.Second)
		m.wantGoodData(r, 0)
		before := m.count(&m.requests)
		m.steadily(r, 10, time.Minute, 30*time.Minute)
		m.wantAtMost(r, "requests", &m.requests, before+30+30*12+5)
		status := r.Status()
		check.Equal(r, "deferred and rejected", []int64{status.Deferred.Items, status.Items.Rejected}, []int64{10, 0})
		check.Equal(r, "the metric", r.recording.Metric(r, "holdfast.queue.deferred"), 10)
		check.Equal(r, "the words are kept", strings.Contains(status.Deferred.Message, "computer says no"), true)
		r.wantReports("are deferred, because the backend refuses them and takes other data", 1)
	}},
	{"one bad item among 512", []int{400, 500, 503}, func(r *rig, m *model) {
		m.bad = func(id int) bool { return id == 0 || id == 512+200 || id == 2*512+511 }
		r.start()
		for range 3 {
			before := m.count(&m.requests)
			first := m.export(r, 512)
			for len(m.missing(first)) > 0 && time.Since(r.began) < 5*time.Minute {
				r.sleep(time.Second)
			}
			m.wantGoodData(r, first)
			m.wantAtMost(r, "requests", &m.requests, before+50)
		}
	}},
	{"a batch of which every item is too large", []int{413, 400}, func(r *rig, m *model) {
		m.maxBytes = 2000
		r.start()
		r.padding = strings.Repeat("x", 2100)
		m.export(r, 512)
		r.padding = ""
		good := m.export(r, 5)
		r.sleep(20 * time.Second)
		m.wantGoodData(r, good)
		m.wantAtMost(r, "requests", &m.requests, 25)
	}},
	{"bad data is rejected only between accepted requests", []int{400, 500}, func(r *rig, m *model) {
		m.bad = below(3)
		r.start()
		m.export(r, 3)
		r.sleep(20 * time.Minute)
		check.Equal(r, "rejected by canaries", r.Stats().Rejected, 0)
		m.steadily(r, 1, 10*time.Second, 9*time.Minute)
		check.Equal(r, "rejected within 10 minutes", r.Stats().Rejected > 0, m.status == 400)
		m.steadily(r, 1, 10*time.Second, 2*time.Minute)
		check.Equal(r, "rejected", r.Stats().Rejected, 3)
		r.wantReports("while other data was accepted", 1)
	}},
	{"a backend that refuses everything for a while costs nothing", []int{400, 500, 401}, func(r *rig, m *model) {
		m.down, m.strictOrder = true, r.signal.name == "metrics"
		r.start()
		m.steadily(r, 3, time.Second, 20*time.Second)
		m.change(func() { m.down, m.refusesProgram, m.refusesCanary = false, true, true })
		before := m.count(&m.requests)
		m.steadily(r, 3, time.Second, 30*time.Second)
		m.wantAtMost(r, "requests", &m.requests, before+14)
		check.Equal(r, "what the status and the metric say", []any{r.Status().RefusesAll, r.recording.Metric(r, "holdfast.backend.refuses_all")}, []any{true, int64(1)})
		m.change(func() { m.refusesProgram, m.refusesCanary = false, false })
		r.sleep(10 * time.Second)
		m.wantGoodData(r, 0)
	}},
	{"refusals that begin right after a success cost nothing", []int{400, 500}, func(r *rig, m *model) {
		m.strictOrder = r.signal.name == "metrics"
		r.start()
		m.steadily(r, 3, 200*time.Millisecond, time.Second)
		m.change(func() { m.refusesProgram, m.refusesCanary = true, true })
		m.steadily(r, 3, 200*time.Millisecond, 30*time.Second)
		m.wantAtMost(r, "requests", &m.requests, 70)
		m.change(func() { m.refusesProgram, m.refusesCanary = false, false })
		r.sleep(20 * time.Second)
		m.wantGoodData(r, 0)
	}},
	{"a backend that refuses only this program for a while costs nothing", []int{400, 500, 403}, func(r *rig, m *model) {
		m.strictOrder = r.signal.name == "metrics"
		r.start()
		m.export(r, 3)
		m.change(func() { m.refusesProgram = true })
		m.steadily(r, 3, 10*time.Second, 10*time.Minute)
		status := r.Status()
		check.Equal(r, "state", []any{status.State, status.RefusesAll}, []any{telemetry.StateFailing, false})
		m.change(func() { m.refusesProgram = false })
		m.steadily(r, 3, 10*time.Second, 20*time.Second)
		m.wantGoodData(r, 0)
	}},
	{"a bad item in every batch holds up nothing, even after refusals that have passed", []int{400, 500}, func(r *rig, m *model) {
		m.refusesProgram = true
		r.start()
		m.steadily(r, 6, time.Second, time.Second)
		m.change(func() { m.refusesProgram, m.bad = false, func(id int) bool { return id >= 6 && id%6 == 0 } })
		m.steadily(r, 6, 10*time.Second, 2*time.Minute)
		m.wantGoodData(r, 0)
	}},
	{"a backend that refuses the canary still gets the good data", []int{400, 500, 503}, func(r *rig, m *model) {
		m.refusesCanary, m.bad = true, below(6)
		r.start()
		m.steadily(r, 3, 2*time.Second, 3*time.Minute)
		m.wantGoodData(r, 0)
	}},
	{"without gaps there is no canary, and good data still flows", []int{400, 409}, func(r *rig, m *model) {
		m.bad = below(60)
		r.start(otlp.WithoutGaps())
		m.steadily(r, 3, time.Second, 2*time.Minute)
		m.wantGoodData(r, 0)
		m.wantAtMost(r, "canaries", &m.canaries, 0)
	}},
	{"an overloaded backend that takes only single items is not hammered", []int{503, 429, 500}, func(r *rig, m *model) {
		m.maxItems = 1
		r.start()
		m.steadily(r, 512, 20*time.Second, 2*time.Minute)
		m.wantAtMost(r, "requests", &m.requests, map[bool]int{true: 6 * 90, false: 100}[m.status == 500])
		m.change(func() { m.maxItems = 0 })
		m.steadily(r, 1, 5*time.Second, 2*time.Minute)
		m.wantGoodData(r, 0)
	}},
	{"one bad replica costs nothing", []int{400, 500, 503}, func(r *rig, m *model) {
		m.replicas, m.strictOrder = 2, r.signal.name == "metrics"
		r.start()
		m.steadily(r, 1, 500*time.Millisecond, time.Minute)
		r.sleep(20 * time.Second)
		m.wantGoodData(r, 0)
	}},
	{"a rate limit is not taken for bad data", []int{429}, func(r *rig, m *model) {
		m.spacing, m.strictOrder = 8*time.Second, r.signal.name == "metrics"
		r.start()
		m.steadily(r, 3, time.Second, 20*time.Second)
		r.sleep(5 * time.Minute)
		m.wantGoodData(r, 0)
		r.wantReports("deferred", 0)
	}},
	{"a rate limit that allows no burst does not stall the search for a fault", []int{400, 500}, func(r *rig, m *model) {
		m.spacing, m.bad, m.strictOrder = 300*time.Millisecond, below(40), r.signal.name == "metrics"
		r.start()
		m.steadily(r, 4, time.Second, 20*time.Second)
		r.sleep(time.Minute)
		m.wantGoodData(r, 0)
	}},
	{"a limit on items a second costs no canaries once it is known, and defers nothing", []int{429}, func(r *rig, m *model) {
		m.itemRate, m.burst, m.strictOrder = 100, 200, r.signal.name == "metrics"
		r.start()
		for range 60 {
			m.export(r, 50)
		}
		r.sleep(time.Minute)
		m.wantGoodData(r, 0)
		m.wantAtMost(r, "canaries", &m.canaries, 3)
		r.wantReports("deferred", 0)
	}},
	{"many bad items in one batch cost none of the others", []int{400, 500}, func(r *rig, m *model) {
		m.bad = func(id int) bool { return id < 200 && id%10 == 5 }
		r.start()
		m.export(r, 200)
		m.steadily(r, 1, 5*time.Second, 15*time.Minute)
		m.wantGoodData(r, 0)
	}},
	{"bad items in the last batch cost none of the others", []int{400, 500}, func(r *rig, m *model) {
		m.bad = func(id int) bool { return id%100 == 7 }
		r.start()
		m.export(r, 512)
		r.sleep(15 * time.Minute)
		m.wantGoodData(r, 0)
	}},
	{"a backlog does not hammer a backend that throttles only this program", []int{429, 503}, func(r *rig, m *model) {
		m.refusesProgram = true
		r.start()
		for range 100 {
			m.export(r, 5)
		}
		r.sleep(time.Minute)
		m.wantAtMost(r, "requests", &m.requests, 150)
		began := time.Now()
		check.ErrorIs(r, r.ForceFlush(context.Background()), otlp.ErrQueued)
		check.Equal(r, "a flush keeps to its patience", time.Since(began) < 12*time.Second, true)
	}},
	{"a flush keeps to its patience if everything is too large", []int{413}, func(r *rig, m *model) {
		m.refusesProgram, m.refusesCanary = true, true
		r.start()
		for range 20 {
			m.export(r, 5)
		}
		began := time.Now()
		check.ErrorIs(r, r.ForceFlush(context.Background()), otlp.ErrQueued)
		check.Equal(r, "it took under 12 s", time.Since(began) < 12*time.Second, true)
		m.wantAtMost(r, "requests", &m.requests, 100)
	}},
	{"a limit is found though a bad replica gets every other request", []int{400, 500}, func(r *rig, m *model) {
		m.replicas, m.maxItems = 2, 10
		r.start()
		m.steadily(r, 24, 30*time.Second, 4*time.Minute)
		m.wantGoodData(r, 0)
	}},
	{"what dividing stores twice counts as resent", []int{400, 500}, func(r *rig, m *model) {
		m.storesPart, m.bad = true, func(id int) bool { return id == 20 }
		r.start()
		m.export(r, 64)
		r.sleep(time.Minute)
		m.wantGoodData(r, 0)
		check.Equal(r, "there are duplicates", m.count(&m.duplicates) > 0, true)
		m.wantAtMost(r, "duplicates", &m.duplicates, int(r.Stats().Resent))
	}},
}

// A 429 also makes flow control send less, so the data passes before it is ever searched.
func TestALimitIsLearnedFromRequestsThatFlowControlMadeSmaller(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		m := (&model{status: 429, latency: 20 * time.Millisecond, maxItems: 200}).serve(r)
		r.start(otlp.WithoutSuccessSpans())
		m.steadily(r, 1500, 10*time.Second, time.Minute)
		m.wantGoodData(r, 0)
		m.wantAtMost(r, "refusals", &m.refusals, 20)
	})
}

func TestRefusedDeltaPointsAreNotDivided(t *testing.T) {
	start := func(r *rig, m *model) {
		r.signal = deltas
		m.serve(r)
		r.start()
		m.steadily(r, 600, 10*time.Second, 2*time.Minute)
	}
	inBubble(t, metrics, protobufWire, func(r *rig) {
		m := &model{status: 400, bad: func(id int) bool { return id == 7 }}
		start(r, m)
		for _, req := range r.collector.Requests() {
			if holdsBelow(req, 600) && req.Items != 600 {
				t.Fatalf("a request has %d points of the refused batch", req.Items)
			}
		}
		r.wantStats(otlp.Stats{Delivered: 11 * 600, Rejected: 600, Resent: 1200})
	})
	inBubble(t, metrics, protobufWire, func(r *rig) {
		m := &model{status: 400, maxItems: 200}
		start(r, m)
		m.wantGoodData(r, 0)
	})
}

func TestOnlyAnOTLPServersResponseIsADelivery(t *testing.T) {
	html := http.Header{"Content-Type": {"text/html; charset=utf-8"}}
	for name, tc := range map[string]struct {
		status    int
		header    http.Header
		body      string
		delivered bool
	}{
		"a login page":           {200, html, "\ufeff<!DOCTYPE html><title>Sign in</title>", false},
		"an unlabeled page":      {200, nil, "\n<html><body>Sign in", false},
		"ingestion is blocked":   {260, nil, "ingestion blocked for user fake", false},
		"a word labeled as HTML": {200, html, "OK", true},
		"accepted":               {202, nil, "", true},
		"no content":             {204, html, "", true},
	} {
		for _, s := range []signal{traces, metrics, logs} {
			t.Run(name+"/"+s.name, func(t *testing.T) {
				inBubble(t, s, protobufWire, func(r *rig) {
					r.sender = open(r.T, s, through(func(*http.Request) (*http.Response, error) {
						if time.Since(r.began) < 30*time.Second {
							return answer(tc.status, tc.header, []byte(tc.body)), nil
						}
						return answer(200, nil, nil), nil
					}))
					r.offer(10, 2)
					r.sleep(29 * time.Second)
					check.Equal(r, "delivered", r.Stats().Delivered > 0, tc.delivered)
					check.Equal(r, "reported", len(r.reports.with("the backend refuses everything")) > 0, !tc.delivered)
					r.sleep(10 * time.Second)
					r.wantStats(otlp.Stats{Delivered: 20})
				})
			})
		}
	}
}
