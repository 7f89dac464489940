package browser_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestTryingOnlyWhileInFlight(t *testing.T) {
	t.Parallel()
	rec, backend := view.NewRecorder(), startBackend(t)
	p := open(t, rec)
	backend.Script(otlptest.Fail(http.StatusServiceUnavailable, "busy"))
	backend.Always(otlptest.Hang())
	export(t, rec, backend, otlp.WithTimeout(time.Hour))()
	p.shows(".card", "Trying now", "1 of 1 request in flight")
	backend.Stop()
	p.shows(".card", "Next try in", "0 of 1 request in flight")
}

func TestIdleAfterTheBacklogExpired(t *testing.T) {
	t.Parallel()
	rec, backend := view.NewRecorder(), startBackend(t)
	p := open(t, rec)
	backend.Always(otlptest.Fail(http.StatusServiceUnavailable, "busy"))
	export(t, rec, backend, otlp.WithMaxAge(time.Second))()
	p.shows(".card.bad", "Idle, last try failed", "queued0", "HTTP 503")
	p.shows(".loss", "10 items dropped", "too old (see WithMaxAge)")
}

func TestForecastOfARealOutage(t *testing.T) {
	t.Parallel()
	rec, backend := view.NewRecorder(), startBackend(t)
	p := open(t, rec)
	backend.Stop()
	export(t, rec, backend, otlp.WithMaxAge(30*time.Minute))()
	p.shows("#headline", "Loss begins in about", "min, at the age limit.")
	p.shows(".card", "Queue 0% full", "in memory", "at the age limit")
}

func TestForecastsFromOutageToRecovery(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, exp := open(t, rec), stage(rec, telemetry.Status{}, telemetry.History{})
	later := time.Now().Add(20 * time.Minute)
	for _, step := range []struct {
		state         telemetry.State
		forecast      telemetry.Forecast
		badge, phrase string
	}{
		{telemetry.StateFailing, telemetry.Forecast{LossAt: later, LossBy: telemetry.LimitSize}, "failing", "min, when the queue is full."},
		{telemetry.StateFailing, telemetry.Forecast{LossAt: time.Now(), LossBy: telemetry.LimitSize}, "failing", "its oldest data is being dropped."},
		{telemetry.StateHealthy, telemetry.Forecast{Trend: telemetry.TrendNotShrinking, InPerSecond: 200, OutPerSecond: 150}, "falling behind", "growing: 200 items a second come in and 150 go out."},
		{telemetry.StateHealthy, telemetry.Forecast{Trend: telemetry.TrendShrinking, EmptyAt: later}, "catching up", "The backlog will be gone in about"},
	} {
		exp.set(telemetry.Status{
			State: step.state, Forecast: step.forecast, Items: telemetry.Items{Queued: 900}, Queue: telemetry.Queue{Bytes: 3 << 20, Capacity: 4 << 20},
		})
		p.shows(".forecast", step.phrase)
		p.shows("#headline", step.phrase)
		p.shows(".card .badge", step.badge)
	}
	p.shows(".queue", "75% full")
}

func TestChartOfAnHour(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p := open(t, rec)
	past := telemetry.History{Start: time.Now().Add(-time.Hour), Step: 10 * time.Second}
	past.Intervals = slices.Repeat([]telemetry.Interval{{Taken: 50_000, Delivered: 50_000}}, 360)
	past.Intervals[90].Lost, past.Intervals[90].Queued = 1, 1234
	exp := stage(rec, telemetry.Status{Items: telemetry.Items{Delivered: 1}}, past)

	p.shows(".chart", "backlog, at most 1,234", "last hour", "up to 5,000 a second")
	check.Equal(t, "a description", strings.Contains(p.all(".chart", "ariaLabel")[0], "18,000,000 delivered, 1 lost"), true)
	bar := eval[struct{ X, Width, Height float64 }](p,
		`(({x, width, height}) => ({X: x, Width: width, Height: height}))(document.querySelector("path.series-lost").getBBox())`)
	if math.Abs(bar.X-25) > 3 || bar.Width < 0.9 || bar.Height < 10 {
		t.Errorf("one lost item, a quarter of the way in, is drawn at %+v of 100", bar)
	}

	exp.set(telemetry.Status{Items: telemetry.Items{Queued: 2000}})
	p.shows(".card", "queued2,000", "backlog, at most 2,000")
}

func TestABatchInFlightIsNoMountain(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p := open(t, rec)
	past := telemetry.History{Start: time.Now().Add(-time.Minute), Step: 10 * time.Second}
	past.Intervals = slices.Repeat([]telemetry.Interval{{Taken: 1000, Delivered: 1000, Queued: 50}}, 6)
	stage(rec, telemetry.Status{Items: telemetry.Items{Delivered: 6000}}, past)
	p.shows(".chart", "backlog, at most 50")
	check.Equal(t, "height of 100", eval[int](p, `Math.round(document.querySelector("path.series-queued").getBBox().height)`), 5)
}

func TestFallback(t *testing.T) {
	t.Parallel()
	rec, primary, fallback := view.NewRecorder(), startBackend(t), startBackend(t)
	p := open(t, rec)
	sendBatch := export(t, rec, primary, otlp.WithBreaker(2, 500*time.Millisecond),
		otlp.WithFallback(otlp.WithEndpoint(fallback.Addr()), otlp.WithInsecure()))
	p.click("#others button")
	p.shows(".destinations li:has(.in-use)", "primary", primary.Addr())

	primary.Always(otlptest.Fail(http.StatusServiceUnavailable, "upgrading"))
	sendBatch()
	p.shows("#headline.unsure", "On a fallback: traces")
	p.shows(".card", "on a fallback", "delivered10", "in flight", "last answer in")
	p.shows(".destinations li:has(.in-use)", "fallback", fallback.Addr())
	p.shows(".destinations li", "primary", "HTTP 503", "upgrading")
	p.click("[data-band=destination]")
	p.shows("#detail", "primary → fallback")
}

func TestBreakerGetsACardAtItsFirstFailure(t *testing.T) {
	t.Parallel()
	rec, breaker := view.NewRecorder(), resilience.NewBreaker(5, time.Hour, resilience.WithName("db"))
	p := open(t, rec)
	rec.Watch(breaker)
	p.shows("#others li", "db", "closed")
	check.Equal(t, "cards", p.text(".card"), "")

	_ = breaker.Do(t.Context(), func(context.Context) error { return errors.New("busy") })
	p.shows(".card.good", "Calls still pass", "4 from opening")
	check.NoError(t, breaker.Do(t.Context(), func(context.Context) error { return nil }))
	p.shows(".card.good", "No failure since")
}

func TestTheWorstCardIsFirstOnAPhone(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p := open(t, rec)
	p.do(chromedp.EmulateViewport(390, 800))
	stage(rec, telemetry.Status{Items: telemetry.Items{Delivered: 1}}, telemetry.History{})
	stage(rec, telemetry.Status{Name: "metrics", Items: telemetry.Items{Dropped: 1}}, telemetry.History{})
	stage(rec, telemetry.Status{Name: "logs", State: telemetry.StateFailing}, telemetry.History{})
	p.shows(".card", "logs")
	check.Equal(t, "from the top", eval[[]string](p,
		`[...document.querySelectorAll(".card")].sort((a, b) => a.offsetTop - b.offsetTop).map((e) => e.querySelector("h2").textContent)`),
		[]string{"logs", "metrics", "traces"})
}

func TestAmongManyOnlyTroubleGetsACard(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p := open(t, rec)
	for i := range 20 {
		stage(rec, telemetry.Status{Name: fmt.Sprint("tenant ", i), Items: telemetry.Items{Delivered: 1}}, telemetry.History{})
	}
	stage(rec, telemetry.Status{State: telemetry.StateFailing}, telemetry.History{})
	p.shows("#others", "tenant 0", "Show all 21")
	check.Equal(t, "cards", p.text(".card h2"), "traces")
	p.click("#others button")
	p.shows(".card", "tenant 19")
}

func TestABulkheadsCard(t *testing.T) {
	t.Parallel()
	rec, bulkhead := view.NewRecorder(), resilience.NewBulkhead(2, resilience.WithName("api"), resilience.WithMaxWait(0))
	rec.Watch(bulkhead)
	p := open(t, rec)
	check.NoError(t, bulkhead.Acquire(t.Context()))
	p.shows("li", "api", "1 of 2 calls running, 0 waiting")

	check.NoError(t, bulkhead.Acquire(t.Context()))
	check.ErrorIs(t, bulkhead.Acquire(t.Context()), resilience.ErrFull)
	p.shows(".card", "api", "1 call refused, the last", "2 of 2 calls running")

	shedding := bulkhead.Status() // fixed, so that a slow browser cannot miss it
	shedding.Name, shedding.State = "search", telemetry.StateShedding
	s := new(staged)
	s.status.Store(&shedding)
	rec.Watch(s)
	p.shows(".card.unsure", "search", "shedding load", "Refusing calls since")
	p.shows("#headline", "Shedding load:", "search")
	p.photograph("bulkhead")
}
