package web_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/web"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

// obey answers with the status in the query, or 200.
var obey = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	if status, err := strconv.Atoi(r.URL.RawQuery); err == nil {
		w.WriteHeader(status)
	}
})

type answer struct {
	Status                int
	RetryAfter, RefusedBy string
}

var ok = answer{Status: http.StatusOK}

// ask calls h inside a span, as instrumentation would.
func ask(ctx context.Context, h http.Handler, target string) answer {
	rec := spantest.New()
	ctx, span := rec.TracerProvider.Tracer("test").Start(ctx, "request")
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil))
	span.End()
	return answer{w.Code, w.Header().Get("Retry-After"), spantest.Attr(rec.Ended()[0], telemetry.RefusedByKey).AsString()}
}

func TestRateLimit(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ctx, limiter, reached := t.Context(), resilience.NewLimiter(1.0/3, 2), 0
		count := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached++ })
		a, b := web.RateLimit(limiter)(count), web.RateLimit(limiter)(count)
		check.Equal(t, "first", ask(ctx, a, "/"), ok)
		check.Equal(t, "second", ask(ctx, b, "/"), ok)
		check.Equal(t, "dry", ask(ctx, a, "/"), answer{429, "3", "limiter"})
		time.Sleep(2900 * ms)
		check.Equal(t, "100 ms early", ask(ctx, b, "/"), answer{429, "1", "limiter"})
		time.Sleep(100 * ms)
		check.Equal(t, "refilled", ask(ctx, a, "/"), ok)
		check.Equal(t, "reached", reached, 3)
	})
}

func TestCircuitOpensAndProbes(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ctx, h := t.Context(), web.Circuit(resilience.NewBreaker(2, 10*time.Second))(obey)
		for _, status := range []int{500, 404, 502, 429, 500, 599} {
			check.Equal(t, "closed", ask(ctx, h, "/?"+strconv.Itoa(status)), answer{Status: status})
		}
		check.Equal(t, "open", ask(ctx, h, "/"), answer{503, "10", "breaker"})
		time.Sleep(9900 * ms)
		check.Equal(t, "100 ms early", ask(ctx, h, "/"), answer{503, "1", "breaker"})
		time.Sleep(100 * ms)
		check.Equal(t, "bad probe", ask(ctx, h, "/?500"), answer{Status: 500})
		check.Equal(t, "open again", ask(ctx, h, "/"), answer{503, "10", "breaker"})
		time.Sleep(10 * time.Second)
		check.Equal(t, "good probe", ask(ctx, h, "/"), ok)
		check.Equal(t, "closed again", ask(ctx, h, "/"), ok)
	})
}

func TestCircuitLetsOneProbeIn(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		ctx, guard := t.Context(), web.Circuit(resilience.NewBreaker(1, time.Second))
		ask(ctx, guard(obey), "/?500")
		time.Sleep(time.Second)
		go ask(ctx, guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })), "/")
		synctest.Wait()
		check.Equal(t, "beside the probe", ask(ctx, guard(obey), "/"), answer{503, "1", "breaker"})
		time.Sleep(2 * time.Second)
		check.Equal(t, "after it", ask(ctx, guard(obey), "/"), ok)
	})
}

func TestCircuitCountsAPanicAndLetsItCarryOn(t *testing.T) {
	for name, tc := range map[string]struct {
		before func(http.ResponseWriter)
		want   int // failures after two requests
	}{
		"at once":             {func(http.ResponseWriter) {}, 2},
		"after a good status": {func(w http.ResponseWriter) { _, _ = io.WriteString(w, "so far") }, 2},
		"after a bad status":  {func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) }, 2},
		"in mid-stream":       {func(w http.ResponseWriter) { w.(http.Flusher).Flush() }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			breaker := new(resilience.Breaker)
			h := web.Circuit(breaker)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				tc.before(w)
				panic("boom")
			}))
			for range 2 {
				func() {
					defer func() { check.Equal(t, "panic", recover(), "boom") }()
					ask(t.Context(), h, "/")
				}()
			}
			check.Equal(t, "failures", breaker.Status().Failures, tc.want)
		})
	}
}

func TestCircuitCountsAnExitedGoroutine(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		breaker := resilience.NewBreaker(1, time.Second)
		go ask(t.Context(), web.Circuit(breaker)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { runtime.Goexit() })), "/")
		synctest.Wait()
		check.Equal(t, "state", breaker.State(), resilience.Open)
	})
}

func TestCircuitAndTheRequestsContext(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		breaker := resilience.NewBreaker(2, time.Second)
		guard := web.Circuit(breaker)
		late := guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			obey(w, r)
		}))
		ask(t.Context(), guard(obey), "/?500")

		for _, target := range []string{"/", "/?500"} {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(ms, cancel)
			ask(ctx, late, target)
			check.Equal(t, "failures after the client left", breaker.Status().Failures, 1)
		}
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		check.Equal(t, "gone before a closed breaker", ask(gone, guard(obey), "/?204"), answer{Status: 204})

		ctx, cancel := context.WithTimeout(t.Context(), ms)
		defer cancel()
		ask(ctx, late, "/")
		check.Equal(t, "state after a deadline", breaker.State(), resilience.Open)
		check.Equal(t, "gone before an open breaker", ask(gone, guard(obey), "/"), answer{503, "1", "breaker"})
	})
}

func TestGuardingOnePrefix(t *testing.T) {
	api := http.NewServeMux()
	api.Handle("GET /api/orders", obey)
	mux := http.NewServeMux()
	mux.Handle("/api/", web.RateLimit(resilience.NewLimiter(0, 2))(web.Circuit(resilience.NewBreaker(1, time.Hour))(api)))
	mux.Handle("/healthz", obey)

	var got []int
	for _, target := range []string{"/healthz?500", "/api/orders?500", "/api/orders", "/healthz", "/api/orders", "/healthz"} {
		got = append(got, ask(t.Context(), mux, target).Status)
	}
	check.Equal(t, "statuses", got, []int{500, 500, 503, 200, 429, 200})
}

func TestNilGuardsRefuseNothing(t *testing.T) {
	check.Equal(t, "answer", ask(t.Context(), web.RateLimit(nil)(web.Shed(nil)(web.Circuit(nil)(obey))), "/"), ok)
}
