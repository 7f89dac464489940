package browser_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
)

const healthyTitle = "holdfast: nothing failing"

func (p *tab) icon() string { return p.all("#icon", "href")[0] }

func TestFrozenProcessWithThePageScrolledDown(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, h := open(t, rec), newHistory(t, rec)
	for i := range 40 {
		h.call(fmt.Sprint("service ", i), time.Now(), time.Millisecond)
	}
	p.shows(".group", "service 39")
	p.hasTitle(healthyTitle)
	live := p.icon()
	p.until("(scrollTo(0, 1000), scrollY > 500)")

	frozen, thaw := context.WithCancel(t.Context())
	defer thaw()
	p.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-frozen.Done()
		rec.Handler().ServeHTTP(w, r)
	}))
	p.shows("#offline", "Stale: the process does not answer", "frozen", "This is how things stood at")
	p.hasTitle("Stale · holdfast: no answer")
	check.Equal(t, "the notice is in sight, on top", eval[bool](p, `scrollY > 500 && !!document.elementFromPoint(200, 10).closest("#offline")`), true)
	check.Equal(t, "the icon is the same", p.icon() == live, false)

	thaw()
	p.hasTitle(healthyTitle)
	check.Equal(t, "icon", p.icon(), live)
	check.Equal(t, "notices", eval[string](p, `document.getElementById("notices").innerText`), "")
}

func TestStoppedProcessInABackgroundTab(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p := open(t, rec)
	exp := stage(rec, telemetry.Status{}, telemetry.History{})
	p.hasTitle(healthyTitle)
	// A headless browser has no tab in front of another.
	eval[bool](p, `Object.defineProperty(document, "hidden", {value: true}).dispatchEvent(new Event("visibilitychange"))`)

	exp.set(telemetry.Status{State: telemetry.StateFailing})
	p.hasTitle("holdfast: 1 failing")
	failing := p.icon()
	p.server.Close()
	p.hasTitle("Stale · holdfast: no answer")
	p.shows("#offline", "it has stopped")
	check.Equal(t, "the icon is the same", p.icon() == failing, false)
}

func TestPauseIsInSightAndInTheTitle(t *testing.T) {
	t.Parallel()
	p := open(t, view.NewRecorder())
	p.hasTitle(healthyTitle)
	p.press("p")
	p.hasTitle("Paused · " + healthyTitle)
	p.shows("#paused", "Paused at")
	check.Equal(t, "the notice's position", eval[string](p, `getComputedStyle(byId("paused")).position`), "fixed")
	p.press("p")
	p.hasTitle(healthyTitle)
}

func TestRestart(t *testing.T) {
	t.Parallel()
	before := view.NewRecorder()
	p := open(t, before)
	stage(before, telemetry.Status{Items: telemetry.Items{Delivered: 500, Dropped: 7}}, telemetry.History{})
	newHistory(t, before).call("db", time.Now(), time.Millisecond)
	p.click(".call")
	p.shows("#detail", "db")
	link := eval[string](p, "location.href")

	after := view.NewRecorder()
	stage(after, telemetry.Status{Items: telemetry.Items{Delivered: 1}}, telemetry.History{})
	newHistory(t, after).call("db", time.Now(), time.Millisecond) // it has the ID of the open call
	p.serve(after.Handler())
	p.shows("#restarted", "The process restarted at", "Before that", "7 items lost")
	p.shows(".card", "delivered1")
	p.hasTitle("holdfast: restarted")
	check.Equal(t, "the detail", p.text("#detail"), "")

	t.Log("a reload keeps the notice and the theme, and a dismissal")
	p.click("#theme")
	background := p.all("body", "computedStyleMap().get('background-color').toString()")
	p.do(chromedp.Reload())
	p.shows("#restarted", "The process restarted at", "7 items lost")
	check.Equal(t, "the background", p.all("body", "computedStyleMap().get('background-color').toString()"), background)
	p.click("[data-action=dismiss]")
	p.do(chromedp.Reload())
	p.hasTitle(healthyTitle)

	t.Log("a link from before the restart")
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
	p.shows("#restarted", "The process restarted at")
	check.Equal(t, "the detail", p.text("#detail"), "")
}
