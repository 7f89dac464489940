package browser_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const (
	markup  = `<img src=x onerror="window.ran=1"><script>window.ran=1</script>`
	hostile = markup + "\x1b[2J\u202e"
)

func TestOutage(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p := open(t, rec)
	p.shows("#empty", "No spans yet", "WithSpanProcessor(rec)")

	collector := startBackend(t)
	// The cap leaves every wait to the breaker, once it has opened.
	sendBatch := export(t, rec, collector, otlp.WithStrictRetries(), otlp.WithBreaker(3, time.Second), otlp.WithPolicy(resilience.Forever().Cap(200*time.Millisecond)))

	t.Log("a healthy collector")
	sendBatch()
	p.shows(".card", "traces", "healthy", "delivered10")
	p.shows("#headline", "Nothing is failing. Nothing is lost.")
	p.choose("#range", "all") // however slow the machine

	t.Log("it throttles, and then fails with hostile text")
	collector.Script(otlptest.Throttle(2 * time.Second))
	collector.Always(otlptest.Fail(http.StatusServiceUnavailable, hostile))
	sendBatch()
	p.shows("#headline", "Failing: traces for", "Nothing is lost: 10 items queued.")
	p.shows(".card", "Failing since", "Next try in", "chosen by the breaker", "queued10", markup)
	p.shows(".call[data-outcome=running]", "in progress", "2 s (server)", markup)
	p.shows(".band .period.open")

	t.Log("the detail of the call in progress")
	p.click(".call[data-outcome=running]")
	p.shows("#detail", "Attempt 1", "wait 2 s, chosen by the server; the curve gave 100 ms", "holdfast.export.items10", markup)
	p.click("#detail summary")
	p.shows("#detail details[open]", "http.response.status_code429")
	traceID := eval[string](p, `fetch("?format=json").then((r) => r.json()).then((d) => d.groups[0].calls[1].trace_id)`)
	p.shows("#detail .ids", "trace id"+traceID)
	check.Equal(t, "markup that took effect", eval[bool](p, `"ran" in window || !!document.querySelector("body script, img[src=x]")`), false)
	check.Equal(t, "control characters", strings.ContainsAny(eval[string](p, "document.body.textContent"), "\x1b\u202e"), false)

	t.Log("it goes away")
	collector.Stop()
	p.shows(".card", "refused")
	p.shows("#detail details[open]", "429") // an update leaves it open

	t.Log("it returns while the page is paused")
	p.click("#pause")
	p.shows("#clock", "Paused")
	frozen := eval[string](p, "document.body.textContent")
	collector.Always(otlptest.Accept())
	check.NoError(t, collector.Restart())
	p.until(`fetch("?format=json").then((r) => r.json()).then((d) => d.groups[0].totals.recovered)`)
	time.Sleep(1500 * time.Millisecond) // a page that was still polling would have caught up
	check.Equal(t, "the paused page", eval[string](p, "document.body.textContent"), frozen)
	p.click("#pause")
	p.shows(".card", "healthy", "queued0", "delivered20")
	p.shows("#detail .outcome", "recovered")
	p.shows(".band", "closed since")
	p.click(".band .label") // a click on a period would open its transition too
	p.shows("#detail", "closed → open", "half-open → closed")
	p.click("#detail details:last-of-type summary")
	p.shows("#detail details[open]", "closed → open", "HTTP 503", markup, "caused by trace"+traceID)
	p.click("[data-action=close]")

	t.Log("it refuses a batch for good")
	collector.Always(otlptest.Fail(http.StatusBadRequest, "bad span")) // after an outage a batch may go in pieces
	sendBatch()
	p.shows("#headline", "10 items lost")
	p.shows(".call[data-outcome=permanent]", "not retryable", "10 items rejected", "bad span")
	check.Equal(t, "signs", p.all(".call .label .sign", "textContent"), []string{"↻", "✕"})

	t.Log("filters")
	_, _ = resilience.Attempt(t.Context(), resilience.Tries(1), func(context.Context) (int, error) { return 0, errors.New("busy") },
		resilience.WithName("orders"+markup), resilience.WithTracerProvider(recording(rec)))
	p.shows(".group h2", "orders"+markup)
	for filter, want := range map[string][]string{"failed": {"permanent", "exhausted"}, "recovered": {"recovered"}, "ok": {"ok"}, "dropped": nil} {
		p.choose("#outcome", filter)
		check.Equal(t, filter, p.all(".call", "dataset.outcome"), want)
	}
	p.choose("#outcome", "refused")
	p.click("[data-action=clear]")
	p.press("/ TRAC ")
	check.Equal(t, "groups", p.all(".group h2", "textContent"), []string{"traces"})

	t.Log("nothing came from elsewhere")
	for _, address := range eval[[]string](p, `performance.getEntriesByType("resource").map((e) => e.name)`) {
		if !strings.HasPrefix(address, p.server.URL+prefix+"?") {
			t.Errorf("the page requested %s", address)
		}
	}

	t.Log("the process stops answering")
	p.server.Close()
	p.shows("#offline", "does not answer")
	p.shows(".card", "traces")
}
