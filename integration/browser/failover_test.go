package browser_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func fallbackTo(backend *otlptest.Collector, name string) otlp.Option {
	return otlp.WithFallback(otlp.WithEndpoint(backend.Addr()), otlp.WithInsecure(), otlp.WithName(name))
}

func TestEveryDestinationIsDown(t *testing.T) {
	t.Parallel()
	rec, primary, second, third := view.NewRecorder(), startBackend(t), startBackend(t), startBackend(t)
	p := open(t, rec)
	primary.Always(otlptest.Throttle(4 * time.Minute))
	second.Always(otlptest.Throttle(2 * time.Minute))
	third.Always(otlptest.Throttle(3 * time.Minute).After(2 * time.Second))
	export(t, rec, primary, fallbackTo(second, "second"), fallbackTo(third, "third"))()

	p.showsAtOnce("traces", "Failing since", "Next try in", "to second at "+second.Addr()+"; wait chosen by the server")
	p.shows(".destinations li", "second", "tried next")
	p.shows(".destinations li", "primary", "last tried", "HTTP 429")
	check.Equal(t, "destinations said to be in use", p.text(".in-use"), "")
	check.Equal(t, "the outage began with the primary's", eval[bool](p,
		"Math.abs(view.data.failing[0].since_ms - view.data.statuses[0].failover.destinations[0].since_ms) < 1"), true)
	p.photograph("all down")
}

func TestTwoSwitchesAndAReturn(t *testing.T) {
	t.Parallel()
	rec, primary, second, third := view.NewRecorder(), startBackend(t), startBackend(t), startBackend(t)
	p := open(t, rec)
	primary.Script(otlptest.Throttle(15 * time.Second))
	primary.Always(otlptest.Fail(http.StatusServiceUnavailable, "upgrading"))
	sendBatch := export(t, rec, primary, fallbackTo(second, "second"), fallbackTo(third, "third"))
	p.choose("#range", "all")

	t.Log("a call fails over at once")
	sendBatch()
	p.shows(".card", "on a fallback", "On a fallback since", "delivered10")
	p.shows(".destinations li.bad", "primary", "more (server)", "HTTP 429")
	p.shows(".call", "succeeded at attempt 2, to second", "15 s (server, cut short)")
	p.click(".call")
	p.shows("#detail details", "Attempt 1 to primary", primary.Addr(), "wait 15 s, chosen by the server; cut short after")
	p.shows("#detail details", "Attempt 2 to second", second.Addr())
	p.shows("#detail > * > .attributes", "server.port"+strings.Split(second.Addr(), ":")[1])
	traceID := p.all("#detail code", "textContent")[0]
	p.photograph("failed over")

	t.Log("the switch has its error and its trace")
	p.click("[data-band=destination] .label")
	p.click("#detail summary")
	p.shows("#detail details[open]", "primary → second", "HTTP 429", "slow down", "caused by trace"+traceID)
	p.click("[data-action=close]")

	t.Log("a second switch does not restart the time on a fallback")
	since, _, _ := strings.Cut(p.text(".since"), ",")
	p.until(`/, \d.* s ago/.test(document.querySelector(".since").textContent)`) // so that a wrong time would differ
	second.Always(otlptest.Fail(http.StatusServiceUnavailable, "full"))
	repeat(t, 200*time.Millisecond, sendBatch)
	p.shows(".destinations li:has(.in-use)", "third")
	p.shows(".since", since)
	p.shows(".destinations li.bad", "second", "last tried", "full")
	p.until("(scrollTo(0, 0), true)")
	p.photograph("second switch")

	t.Log("a fallback that traffic has left is not red")
	primary.Always(otlptest.Accept())
	p.shows(".destinations li:has(.in-use)", "primary")
	p.shows(".destinations li.idle", "second", "last tried")
	p.shows("#headline.good", "Nothing is failing. Nothing is lost.")
	p.photograph("returned")
}
