package otlp_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// A remote is a backend behind a link. It does not decode, so that tests can send
// it hundreds of megabytes.
type remote struct {
	link *testkit.Link
	down atomic.Bool
	// arrived, if not nil, is given each body that got through.
	arrived func(body []byte)
}

func (b *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	if b.down.Load() {
		return answer(http.StatusServiceUnavailable, nil, nil), nil
	}
	if err := b.link.Transfer(req.Context(), int(req.ContentLength)); err != nil {
		return nil, err
	}
	if b.arrived != nil {
		body, _ := io.ReadAll(req.Body)
		b.arrived(body)
	}
	return answer(http.StatusOK, nil, nil), nil
}

// connect starts an exporter with default settings.
func (b *remote) connect(r *rig) {
	r.sender = open(r.T, r.signal, through(b.RoundTrip))
}

// stream exports batches of 20 items at a steady rate, each from its own goroutine,
// until done says so. It returns how long that took, which is at most d.
func (r *rig) stream(bytesPerSecond, batchBytes int, d time.Duration, done func() bool) time.Duration {
	const items = 20
	var calls sync.WaitGroup
	defer calls.Wait()
	began, padding := time.Now(), strings.Repeat("x", batchBytes/items-60)
	for time.Since(began) < d && (done == nil || !done()) {
		ids := upTo(r.nextID, r.nextID+items)
		r.nextID += items
		calls.Go(func() { check.NoError(r, r.send(r.Context(), ids, padding)) })
		time.Sleep(time.Duration(batchBytes) * time.Second / time.Duration(bytesPerSecond))
	}
	return time.Since(began)
}

func (r *rig) wantNothingLost() {
	r.Helper()
	r.sleep(time.Minute)
	check.Equal(r, "delivered", r.Stats().Delivered, int64(r.nextID))
}

func TestABacklogIsCaughtUpThroughANarrowLink(t *testing.T) {
	check.SkipIfShort(t)
	for _, tc := range []struct {
		signal      signal
		rate, batch int
		roundTrip   time.Duration
	}{
		{traces, 200e3, 200e3, 20 * time.Millisecond},
		{traces, 50e3, 5e3, 50 * time.Millisecond},
		{logs, 50e3, 200e3, 20 * time.Millisecond},
		{metrics, 50e3, 16e3, 50 * time.Millisecond},
	} {
		t.Run(fmt.Sprint(tc.signal.name, tc.rate), func(t *testing.T) {
			inBubble(t, tc.signal, protobufWire, func(r *rig) {
				backend := &remote{link: testkit.NewLink(1.5*float64(tc.rate), tc.roundTrip)}
				backend.connect(r)
				backend.down.Store(true)
				r.stream(tc.rate, tc.batch, 2*time.Minute, nil)
				backend.down.Store(false)
				// A link that was never idle would take 4 minutes, after the next probe.
				took := r.stream(tc.rate, tc.batch, time.Hour, func() bool { return r.Stats().Queued <= 40 })
				if took > 330*time.Second {
					t.Errorf("catching up took %v", took)
				}
				r.wantNothingLost()
			})
		})
	}
}

func TestABackendThatSlowsWithConcurrencyIsCaughtUp(t *testing.T) {
	check.SkipIfShort(t)
	for _, penalty := range []float64{0.5, 1} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			backend := &remote{link: &testkit.Link{Rate: func(n int) float64 { return 4e6 / (1 + penalty*float64(n-1)) }, RoundTrip: 5 * time.Millisecond}}
			backend.connect(r)
			backend.down.Store(true)
			r.stream(2e6, 200e3, 10*time.Second, nil)
			backend.down.Store(false)
			most := int64(0)
			took := r.stream(2e6, 200e3, time.Minute, func() bool {
				most = max(most, r.Stats().Queued*10e3)
				return r.Stats().Queued <= 40
			})
			if took >= time.Minute || most > 32<<20 {
				t.Errorf("catching up took %v, and %d bytes were queued", took, most)
			}
			r.wantNothingLost()
		})
	}
}

func TestRandomFailuresDoNotSlowTheRest(t *testing.T) {
	check.SkipIfShort(t)
	for _, status := range []int{503, 500, 429} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(1, 1))
			r.sender = open(r.T, r.signal, otlp.WithAnswerWait(1), through(func(*http.Request) (*http.Response, error) {
				time.Sleep(5 * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				return answer(pick(random, 200, 200, status), nil, nil), nil
			}))
			most := int64(0)
			r.stream(8e6, 200e3, 15*time.Second, func() bool {
				most = max(most, r.Stats().Queued*10e3)
				return false
			})
			if most > 16<<20 {
				t.Errorf("%d: %d bytes were queued", status, most)
			}
			r.wantNothingLost()
		})
	}
}

func TestBatchesThatHangHoldUpNoOthers(t *testing.T) {
	check.SkipIfShort(t)
	for _, s := range []signal{traces, logs} {
		inBubble(t, s, protobufWire, func(r *rig) {
			r.sender = open(r.T, r.signal, append(r.wire.options(r.T, r.collector), otlp.WithAnswerWait(1))...)
			r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
				if slices.ContainsFunc(idsIn(req), func(id int) bool { return id%100 == 50 }) {
					return otlptest.Hang()
				}
				return otlptest.Accept().After(20 * time.Millisecond)
			})
			for range 3000 {
				r.queue(1, 1)
				time.Sleep(20 * time.Millisecond)
			}
			r.sleep(time.Second)
			check.Equal(r, s.name+" delivered", r.Stats().Delivered, 2970)
		})
	}
}

func TestFrequentMetricsKeepUpInOrder(t *testing.T) {
	for _, perSecond := range []int{10, 100} {
		inBubble(t, metrics, protobufWire, func(r *rig) {
			r.sender = open(r.T, r.signal, r.wire.options(r.T, r.collector)...)
			r.collector.Always(otlptest.Accept().After(200 * time.Millisecond))
			r.stream(perSecond*2000, 2000, 10*time.Second, nil)
			r.sleep(2 * time.Second)
			check.Equal(r, "items", accepted(r.collector), upTo(0, r.nextID))
		})
	}
}

func TestFreshTracesPassABacklog(t *testing.T) {
	for _, rate := range []float64{75e3, 300e3, 1e6} {
		// New spans come at a fifth of the link's rate, and then at its full rate.
		for _, share := range []float64{0.2, 1} {
			inBubble(t, traces, protobufWire, func(r *rig) {
				var mu sync.Mutex
				var old, fresh int
				var slowest time.Duration
				exported := map[string]time.Time{}
				backend := &remote{link: testkit.NewLink(rate, 100*time.Millisecond), arrived: func(body []byte) {
					mu.Lock()
					defer mu.Unlock()
					old, fresh = old+bytes.Count(body, []byte("x")), fresh+bytes.Count(body, []byte("y"))
					for mark, at := range exported {
						if bytes.Contains(body, []byte(mark)) {
							slowest = max(slowest, time.Since(at))
							delete(exported, mark)
						}
					}
				}}
				backend.connect(r)
				backend.down.Store(true)
				r.stream(int(rate), int(rate), 14*time.Second, nil)
				backend.down.Store(false)
				for r.Stats().Delivered == 0 {
					r.sleep(10 * time.Millisecond)
				}
				for i := range 50 {
					mark := fmt.Sprint("<", i, ">")
					mu.Lock()
					exported[mark] = time.Now()
					mu.Unlock()
					check.NoError(r, r.send(r.Context(), []int{0}, mark+strings.Repeat("y", int(rate*share/5))))
					r.sleep(200 * time.Millisecond)
				}
				r.sleep(3 * time.Second)
				mu.Lock()
				defer mu.Unlock()
				if share < 0.5 && (len(exported) > 0 || slowest > 3*time.Second) || fresh == 0 || float64(old) < 0.95*float64(fresh) {
					t.Errorf("at %.0f bytes a second: %d old bytes and %d new, %d spans late, the slowest after %v", rate, old, fresh, len(exported), slowest)
				}
			})
		}
	}
}

func TestSpansFromTheEndOfAnOutageAreBacklogToo(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		m := (&model{down: true, latency: 10 * time.Millisecond}).serve(r)
		r.start(otlp.WithConcurrency(1), otlp.WithReplaySpeed(0), otlp.WithMaxRequestSize(3000))
		r.padding = noise(1000)
		m.steadily(r, 1, 100*time.Millisecond, 20*time.Second)
		for probes := m.count(&m.requests); m.count(&m.requests) == probes; {
			r.sleep(time.Millisecond)
		}
		m.steadily(r, 1, 10*time.Millisecond, 200*time.Millisecond) // after the last failure
		m.change(func() { m.down = false })
		r.sleep(time.Minute)
		m.wantGoodData(r, 0)
		check.Equal(r, "all but the probe came in order", slices.IsSorted(m.order[1:]), true)
	})
}

func TestABackendWithErraticLatencyLosesNothing(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(1, 1))
		r.sender = open(r.T, r.signal, through(func(*http.Request) (*http.Response, error) {
			mu.Lock()
			latency := time.Duration(50+random.IntN(2000)) * time.Millisecond
			mu.Unlock()
			time.Sleep(latency)
			return answer(http.StatusOK, nil, nil), nil
		}))
		r.stream(500e3, 100e3, 2*time.Minute, nil)
		check.Equal(r, "under 10 s of data is queued", r.Stats().Queued < 1000, true)
		r.wantNothingLost()
	})
}

func TestAShortBacklogIsNotSplitAsAPrecaution(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start()
		r.collector.Always(otlptest.Accept().After(time.Second))
		r.padding = strings.Repeat("x", 1000)
		r.backlog(1, 500)
		check.NoError(r, r.Shutdown(r.deadlineIn(1500*time.Millisecond)))
	})
}

func TestShutdownMakesProgressWithAFewLargeBatchesOnANarrowLink(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		backend := &remote{link: testkit.NewLink(75e3, 50*time.Millisecond)}
		backend.connect(r)
		backend.down.Store(true)
		r.stream(200e3, 200e3, 4*time.Second, nil)
		backend.down.Store(false)
		check.NoError(r, r.Shutdown(context.Background()))
	})
}

func TestALimiterTakesOneTokenForABatchInParts(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithLimiter(resilience.NewLimiter(1, 1)), otlp.WithMaxRequestSize(3000))
		r.padding = strings.Repeat("x", 1000)
		r.backlog(3, 16)
		r.sleep(3500 * time.Millisecond)
		r.wantAllArrived()
	})
}

func TestAFreshSpanThatFailsOnceStaysAheadOfTheBacklog(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithConcurrency(1), otlp.WithoutSplitting())
		var failed atomic.Bool
		r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
			if slices.Contains(idsIn(req), 500) && !failed.Swap(true) {
				return unavailable
			}
			return otlptest.Accept().After(100 * time.Millisecond)
		})
		r.backlog(500, 1)
		r.sleep(5 * time.Second)
		r.queue(1, 1)
		r.sleep(3 * time.Second)
		check.Equal(r, "it failed, and has arrived", []bool{failed.Load(), slices.Contains(accepted(r.collector), 500)}, []bool{true, true})
	})
}

func TestSlowFailuresSeldomRiskTheOrderOfMetrics(t *testing.T) {
	inBubble(t, metrics, protobufWire, func(r *rig) {
		r.start()
		r.collector.Always(otlptest.Fail(522, "").After(3 * time.Second))
		r.queue(20, 1)
		r.sleep(8 * time.Minute)
		outOfTurn := slices.DeleteFunc(r.collector.Requests(), func(req otlptest.Request) bool { return holdsBelow(req, 1) || isCanary(req) })
		check.Equal(r, "requests out of turn", len(outOfTurn), 1)
	})
}
