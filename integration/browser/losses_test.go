package browser_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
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

func TestBackendThatRejectsEverything(t *testing.T) {
	t.Parallel()
	rec, backend := view.NewRecorder(), startBackend(t)
	p, dir := open(t, rec), t.TempDir()
	backend.Always(otlptest.Fail(http.StatusBadRequest, "unknown tenant"))
	sendBatch := export(t, rec, backend, otlp.WithSpool(dir), otlp.WithStrictRetries())

	sendBatch()
	p.shows(".card.bad", "Failing since", "HTTP 400", "unknown tenant", "Idle, last try failed")
	since, _, _ := strings.Cut(p.text(".since"), ",")
	p.until(`/, \d.* s ago/.test(document.querySelector(".since").textContent)`) // so that a wrong time would differ
	sendBatch()
	p.shows("#headline.bad", "Failing: traces for", "20 items lost")
	p.shows(".since", since)
	p.hasTitle("holdfast: 1 failing, data lost")
	p.shows(".loss", "20 items rejected", "traces", "HTTP 400", "unknown tenant")
	p.shows(".loss", "20 rejected items set aside", "unknown tenant", "holdfast spool send --rejected", "--endpoint "+backend.URL()+" "+dir)
}

func TestPartialSuccess(t *testing.T) {
	t.Parallel()
	rec, backend := view.NewRecorder(), startBackend(t)
	p := open(t, rec)
	backend.Script(otlptest.Partial(3, "too old "+markup))
	export(t, rec, backend)()

	p.shows(".card", "delivered7", "Last loss:", "too old "+markup)
	p.shows(".loss", "3 items rejected", "too old "+markup)
	p.choose("#range", "all")
	p.shows(".call", "3 items rejected", "too old")
}

func TestOldLossesStayInSight(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p := open(t, rec)
	var losses []telemetry.Loss
	for i := range 8 {
		at := time.Now().Add(-time.Duration(i+2) * time.Hour)
		losses = append(losses, telemetry.Loss{Items: 5, Reason: fmt.Sprint("reason", i), Message: fmt.Sprint("message ", i), First: at, Last: at})
	}
	stage(rec, telemetry.Status{Items: telemetry.Items{Dropped: 40}, Losses: &telemetry.Losses{ByReason: losses}}, telemetry.History{})

	p.shows("#headline.unsure", "Nothing is failing. 40 items lost, the last 2 h")
	p.shows(".card.unsure", "lost data earlier", "message 0")
	p.shows(".loss", "5 items dropped", "2 h", "message 0")
	check.Equal(t, "rows at first", len(p.all(".loss", "id")), 6)
	p.click("#losses [data-action=expand]")
	p.shows(".loss", "9 h", "message 7")
}

func TestEachMessageHasItsCount(t *testing.T) {
	t.Parallel()
	rec, backend := view.NewRecorder(), startBackend(t)
	p, sendBatch := open(t, rec), export(t, rec, backend)
	backend.Script(otlptest.Partial(3, "too old"), otlptest.Partial(5, "too long"), otlptest.Partial(4, "too old"))
	for _, lost := range []string{"3", "8", "12"} {
		sendBatch()
		p.shows("#headline", lost+" items lost")
	}
	p.shows(".loss", "7 items rejected", "too old")
	p.shows(".loss", "5 items rejected", "too long")
}

func TestDataSetAsideIsDeletedAtItsLimit(t *testing.T) {
	t.Parallel()
	rec, backend := view.NewRecorder(), startBackend(t)
	p := open(t, rec)
	backend.Always(otlptest.Fail(http.StatusBadRequest, "unknown tenant"))
	sendBatch := export(t, rec, backend, otlp.WithSpool(t.TempDir()), otlp.WithStrictRetries(), otlp.WithRejectedBytes(8<<10))
	repeat(t, 50*time.Millisecond, sendBatch)
	p.shows(".loss", "deleted from the spool", "to make room (see WithRejectedBytes)")
}

func TestGRPCCodeIsSaidOnce(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p := open(t, rec)
	stage(rec, telemetry.Status{
		State: telemetry.StateFailing, LastErrorType: "INVALID_ARGUMENT", LastError: "rpc error: code = InvalidArgument desc = no such label",
	}, telemetry.History{})
	p.shows(".card .message", "INVALID_ARGUMENT no such label")
}

func TestBudgetThatRanOut(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, budget := open(t, rec), resilience.NewBudget(0.01, 1)
	for range 3 {
		_, _ = resilience.Attempt(t.Context(), resilience.Tries(2).Base(time.Millisecond),
			func(context.Context) (int, error) { return 0, errors.New("busy") },
			resilience.WithName("db"), resilience.WithBudget(budget), resilience.WithTracerProvider(recording(rec)))
	}
	p.shows(".loss", "2 calls not retried", "db", "The retry budget ran out.")
	p.choose("#outcome", "over_budget")
	p.shows(".call", "over budget", "busy")
}

func TestLongErrorOnAPhone(t *testing.T) {
	t.Parallel()
	rec, backend := view.NewRecorder(), startBackend(t)
	p := open(t, rec)
	p.do(chromedp.EmulateViewport(320, 800))
	p.choose("#range", "all")
	backend.Always(otlptest.Fail(http.StatusUnprocessableEntity, strings.Repeat("x", 300)+strings.Repeat(" and so on", 50)))
	export(t, rec, backend, otlp.WithStrictRetries(), otlp.WithName(strings.Repeat("name", 30)))()

	for _, place := range []string{".card", ".loss", ".call"} {
		p.showsWhole(place+" .code", "422")
	}
	for _, place := range []string{"#headline span", ".tally .lost"} {
		p.showsWhole(place, "10 items lost")
	}
	p.showsWhole(".call small", "10 items rejected")
	p.showsWhole(".loss b", "10 items rejected")
	check.Equal(t, "it scrolls sideways", eval[bool](p, "document.documentElement.scrollWidth > document.documentElement.clientWidth"), false)
	check.Equal(t, "the name has the card's width", eval[bool](p, `document.querySelector(".card h2").offsetWidth > 200`), true)

	p.tabTo(".loss .message")
	p.until("document.activeElement.scrollHeight === document.activeElement.clientHeight")
}
