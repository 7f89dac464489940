package web_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/web"
)

// direct sends requests straight to h.
func direct(h http.Handler) http.RoundTripper {
	return testkit.RoundTripper(func(req *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, req)
		return w.Result(), nil
	})
}

func TestThreeTiersOverADeadServer(t *testing.T) {
	perCall := func(calls int, newBudget func() *resilience.Budget) float64 {
		var requests atomic.Int64
		check.InBubble(t, func(t *testing.T) {
			front := direct(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				w.WriteHeader(http.StatusServiceUnavailable)
			}))
			for range 3 {
				front = web.NewTransport(front, resilience.Tries(3), web.WithBudget(newBudget()))
			}
			var callers sync.WaitGroup
			for range 10 {
				callers.Go(func() {
					for range calls / 10 {
						status, _, _ := fetch(front, newRequest(t, http.MethodGet, target, nil))
						check.Equal(t, "status", status, http.StatusServiceUnavailable)
					}
				})
			}
			callers.Wait()
		})
		return float64(requests.Load()) / float64(calls)
	}
	check.Equal(t, "requests for each call without budgets", perCall(10, func() *resilience.Budget { return nil }), 27)
	if got := perCall(1000, func() *resilience.Budget { return resilience.NewBudget(0.1, 10) }); got > 1.4 {
		t.Errorf("%v requests for each call with budgets", got)
	}
}

func TestASpentBudget(t *testing.T) {
	rec := spantest.New()
	base := newFake(reply{status: 503}, reply{err: io.EOF})
	transport := web.NewTransport(base, policy, web.WithBudget(resilience.NewBudget(0, 0)), web.WithTracerProvider(rec.TracerProvider))
	_, text, err := fetch(transport, newRequest(t, http.MethodGet, target, nil))
	check.NoError(t, err)
	check.Equal(t, "body", text, "reply 1")
	_, _, err = fetch(transport, newRequest(t, http.MethodGet, target, nil))
	check.ErrorIs(t, err, resilience.ErrOverBudget, io.EOF)
	check.Equal(t, "outcomes", rec.Calls().Strings(telemetry.OutcomeKey), []string{"over_budget", "over_budget"})
}

func TestACrowdMeetsARateLimit(t *testing.T) {
	succeed := func(opts ...web.Option) int64 {
		var succeeded atomic.Int64
		check.InBubble(t, func(t *testing.T) {
			transport := web.NewTransport(direct(web.RateLimit(resilience.NewLimiter(50, 9))(obey)), resilience.Tries(4), opts...)
			var clients sync.WaitGroup
			for range 100 {
				clients.Go(func() {
					if status, _, _ := fetch(transport, newRequest(t, http.MethodGet, target, nil)); status == http.StatusOK {
						succeeded.Add(1)
					}
				})
			}
			clients.Wait()
		})
		return succeeded.Load()
	}
	check.Equal(t, "successes in step", succeed(), 36)
	if got := succeed(web.WithJitter()); got < 95 {
		t.Errorf("%d of 100 succeeded with jitter", got)
	}
}

func TestJitterOnAHintCostsNoAttempt(t *testing.T) {
	for name, tc := range map[string]struct{ timeout, ceiling, longest time.Duration }{
		"at the ceiling":    {time.Hour, 10 * time.Second, 20 * time.Second},
		"near the deadline": {12 * time.Second, time.Minute, 11 * time.Second},
	} {
		check.InBubble(t, func(t *testing.T) {
			waits := map[time.Duration]bool{}
			for range 50 {
				ctx, cancel := context.WithTimeout(t.Context(), tc.timeout)
				base := newFake(reply{status: 429, retryAfter: "10"}, reply{status: 200})
				status, _, _ := fetch(web.NewTransport(base, policy, web.WithJitter(), web.WithHintCeiling(tc.ceiling)),
					newRequest(t, http.MethodGet, target, nil).WithContext(ctx))
				cancel()
				wait := time.Since(base.start)
				if status != http.StatusOK || wait < 10*time.Second || wait > tc.longest {
					t.Fatalf("%s: got %d after %v", name, status, wait)
				}
				waits[wait] = true
			}
			check.Equal(t, name+": the waits differ", len(waits) > 40, true)
		})
	}
}

func TestJitterOnAnEndlessHint(t *testing.T) {
	base := newFake(reply{status: 429, retryAfter: strings.Repeat("9", 30)})
	status, _, _ := fetch(web.NewTransport(base, policy, web.WithJitter()), newRequest(t, http.MethodGet, target, nil))
	check.Equal(t, "status and requests", []int{status, len(base.sentAt)}, []int{429, 1})
}

func TestGuardsAddNoAllocationToASuccess(t *testing.T) {
	resp := &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}
	base, req := testkit.RoundTripper(func(*http.Request) (*http.Response, error) { return resp, nil }), newRequest(t, http.MethodGet, target, nil)
	allocations := func(opts ...web.Option) float64 {
		transport := web.NewTransport(base, policy, append(opts, web.WithoutSuccessSpans())...)
		return testing.AllocsPerRun(1000, func() { _, _ = transport.RoundTrip(req) }) //nolint:bodyclose // there is none
	}
	check.Equal(t, "allocations", allocations(web.WithJitter(), web.WithBudget(new(resilience.Budget)), web.WithBreaker(new(resilience.Breaker))), allocations())
	check.Equal(t, "with a breaker for each host", allocations(web.WithBreakerPerHost(5, time.Second)), allocations())
}
