package browser_test

import (
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry/view"
)

func TestCopyATraceID(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]string{"with the clipboard API": "true", "as over plain HTTP": "delete Navigator.prototype.clipboard"} {
		t.Run(name, func(t *testing.T) {
			rec := view.NewRecorder()
			p := open(t, rec)
			eval[bool](p, "%s", setup)
			newHistory(t, rec).call("db", time.Now(), time.Millisecond)
			p.shows(".call")
			p.press(kb.ArrowDown + kb.Enter)
			p.tabTo(`[aria-label="Copy the trace id"]`)
			traceID := p.all("#detail code", "textContent")[0]
			check.Equal(t, "its length", len(traceID), 32)

			// The label lasts only a moment, so it is noted as it appears.
			eval[bool](p, `!new MutationObserver(() => (window.label ??= document.activeElement.textContent.match(/Copied|Selected/)?.[0]))
				.observe(document.activeElement, {subtree: true, characterData: true})`)
			p.press(kb.Enter)
			p.until(`window.label === "Copied"`)
			p.do(chromedp.Focus(chromedp.CSS("#name")), chromedp.KeyEvent("v", chromedp.KeyModifiers(kb.ModifierCtrl)))
			p.until("document.activeElement.value === %q", traceID)
		})
	}
}

func TestFocusIsKept(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, h := open(t, rec), newHistory(t, rec)
	p.choose("#range", "all")
	h.call("db", time.Now().Add(-time.Second), time.Millisecond)
	p.shows(".call")
	p.tabTo(".call")
	row := p.all(":focus", "dataset.call")

	t.Log("newer calls would take its row, and a new name comes before it")
	for range 10 {
		h.call("db", time.Now(), time.Millisecond)
	}
	h.call("cache", time.Now(), time.Millisecond)
	p.shows(".group", "cache")
	check.Equal(t, "the focused row", p.all(":focus", "dataset.call"), row)

	t.Log("the focused button goes away")
	p.tabTo("[data-action=more]")
	p.press(kb.Enter)
	p.until(`document.activeElement.matches("[data-action=fewer]")`)
}

func TestKeysInTheFilter(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, h := open(t, rec), newHistory(t, rec)
	p.choose("#range", "all")
	for _, name := range []string{"cache", "db"} {
		h.call(name, time.Now(), time.Millisecond)
	}
	p.shows(".group", "db")
	p.press("/db")
	for _, key := range []string{kb.Enter, kb.ArrowDown} {
		p.press(key)
		check.Equal(t, "the focused row", p.all(".row:focus", "closest('.group').dataset.group"), []string{"retry/db"})
		check.Equal(t, "the detail", p.text("#detail"), "")
		p.press("/")
	}
	p.press(kb.Escape + "p")
	p.shows("#paused")
	check.Equal(t, "the filter", p.all("#name", "value"), []string{"db"})
}

func TestTheSheetHidesNeitherItsRowNorTheFocus(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, h := open(t, rec), newHistory(t, rec)
	p.resize(phone)
	p.choose("#range", "all")
	for _, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		h.call(name, time.Now(), time.Millisecond)
	}
	p.until(`document.querySelectorAll(".call").length === 8`)
	inSight := func(element string) {
		t.Helper()
		p.until(`((box) => box.top >= 0 && box.bottom <= byId("detail").getBoundingClientRect().top)(%s.getBoundingClientRect())`, element)
	}
	p.click(`[data-group="retry/h"] .call`)
	p.shows("#detail", "Attempt 1")
	inSight("selectedRow()")

	p.until("(selectedRow().focus(), true)")
	for _, key := range slices.Concat(slices.Repeat([]string{kb.ArrowUp}, 7), []string{kb.Tab, kb.Tab, kb.Tab, kb.ArrowDown, kb.ArrowDown}) {
		p.press(key)
		inSight("document.activeElement")
	}
	p.photograph("sheet")
}
