package browser_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
)

func TestFiltersAreInTheAddress(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, h := open(t, rec), newHistory(t, rec)
	for _, name := range []string{"cache", "db"} {
		h.call(name, time.Now())
		h.call(name, time.Now(), time.Millisecond)
	}
	p.do(chromedp.Navigate(p.server.URL + prefix + "?#name=DB&outcome=%20OK&range=junk"))
	p.shows(".call[data-outcome=ok]")
	check.Equal(t, "rows", p.all(".call", "closest('.group').dataset.group"), []string{"retry/db"})
	p.choose("#outcome", "recovered")
	check.Equal(t, "address", eval[string](p, "location.hash"), "#name=DB&outcome=recovered")
}

func TestReloadShowsTheSameView(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, h := open(t, rec), newHistory(t, rec)
	for range 5 {
		h.call("db & co", time.Now().Add(-5*time.Second), time.Second)
	}
	p.shows(".tally", "5 recovered")
	p.click("[data-action=more]")
	p.click(".call")
	p.click("#detail summary")
	p.shows("#detail details[open]", "Attempt 1")

	for _, keys := range []string{"p", "+", "p"} { // paused, then zoomed too, then only zoomed
		p.press(keys)
		const parts, window = "#pause, #detail, .call .label", "[view.scale.from, view.scale.to]"
		text, ends := p.text(parts), eval[[2]float64](p, window)
		p.do(chromedp.Reload())
		p.shows("#detail")
		check.Equal(t, "the view after "+keys, p.text(parts), text)
		if got := eval[[2]float64](p, window); math.Abs(got[0]-ends[0]) > 0.1 || math.Abs(got[1]-ends[1]) > 0.1 {
			t.Errorf("after %s, a reload moved the window from %.1f to %.1f", keys, ends, got)
		}
	}
}

func TestOpenRowStaysInSight(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, h := open(t, rec), newHistory(t, rec)
	p.do(chromedp.EmulateViewport(1280, 600))
	for _, name := range []string{"traces", "metrics", "logs"} { // one line of cards, or two beside the detail
		stage(rec, telemetry.Status{Name: name, Items: telemetry.Items{Delivered: 1}}, telemetry.History{})
		h.call(name, time.Now(), time.Millisecond)
	}
	p.choose("#range", "all")
	p.until(`document.querySelectorAll(".call").length === 3`)
	p.press(kb.ArrowDown)
	top := func() float64 { return eval[float64](p, `document.querySelector(".call").getBoundingClientRect().top`) }
	before := top()
	for _, key := range []string{kb.Enter, kb.Escape, kb.Enter} {
		p.press(key)
		if now := top(); math.Abs(now-before) > 2 {
			t.Errorf("after %q, the row moved from %.0f to %.0f", key, before, now)
		}
	}

	link := eval[string](p, "location.href")
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
	p.until(`selectedRow()?.getBoundingClientRect().bottom <= innerHeight + 1`)
}

func TestLinkToACallThatIsNotKept(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p := open(t, rec)
	newHistory(t, rec).call("db", time.Now(), time.Millisecond)
	p.do(chromedp.Navigate(p.server.URL + prefix + "?#group=retry/db&call=999&zoom=9_1&paused=1e99_1e100&more=x&band=none"))
	p.shows("#detail", "retry/db", "no longer kept")
	p.shows("#span", "Last")
}

func TestLinkPastedIntoAPausedTab(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, h := open(t, rec), newHistory(t, rec)
	h.call("cache", time.Now(), time.Millisecond)
	p.shows(".group", "cache")
	p.press("p")
	h.call("db", time.Now(), 7*time.Millisecond)
	eval[string](p, `fetch("?format=json").then((r) => r.json()).then((d) =>
		location.hash = "paused=yes&group=retry/db&call=" + d.groups.find((g) => g.name === "db").calls[0].id)`)
	p.shows("#detail", "db", "wait 7 ms")
	p.shows("#paused")
	check.Equal(t, "said to be gone", strings.Contains(p.text("#detail"), "no longer kept"), false)
}
