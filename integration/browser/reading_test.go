package browser_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/telemetry/view"
)

func TestMinuteAndMillisecondsByKeyboard(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, h := open(t, rec), newHistory(t, rec)
	h.call("db", time.Now().Add(-61*time.Second), time.Minute)
	h.call("db", time.Now().Add(-time.Second), 5*time.Millisecond)
	p.shows(".tally", "2 recovered")
	p.choose("#range", "all")
	p.press("p")

	p.shows(".call .wait.server", "60 s server")
	p.shows(".call .caption", "took 9 ms", "waits 5 ms (server)")
	if least := slices.Min(eval[[]int](p, `[...document.querySelectorAll(".call .attempt")].map((e) => e.offsetWidth)`)); least < 4 {
		t.Errorf("a 2 ms attempt is %d px wide", least)
	}

	p.press(kb.ArrowDown + kb.ArrowDown + kb.Enter)
	p.shows("#detail", "Attempt 1 took 2 ms", "wait 5 ms")
	p.tabTo("[data-action=zoomToCall]")
	p.press(kb.Enter)
	p.shows(".call .attempt.failed", "503 · 2 ms")
	p.shows(".call .wait.server", "5 ms server")
	p.press(kb.Escape)
	p.until(`document.getElementById("detail").hidden && document.activeElement.matches(".call")`)

	p.press("-")
	p.shows("#span", "21 ms from")
	p.press("0")
	p.shows("#span", "Last")
	box := eval[struct{ X, Y, Width float64 }](p, `(({x, y, width}) => ({X: x, Y: y, Width: width}))(document.querySelector(".call .track").getBoundingClientRect())`)
	p.do(chromedp.DragAndDropXY(box.X+box.Width/4, box.Y+5, box.X+box.Width/2, box.Y+5))
	p.shows("#span", " s from")
	check.Equal(t, "a drag opens no detail", eval[bool](p, `document.getElementById("detail").hidden`), true)

	background := `getComputedStyle(document.body).backgroundColor`
	before := eval[string](p, "%s", background)
	p.click("#theme")
	p.until("%s !== %q", background, before)
}

func TestAttemptsThatAreNotKept(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, h := open(t, rec), newHistory(t, rec)
	h.call("db", time.Now().Add(-time.Minute), slices.Repeat([]time.Duration{100 * time.Millisecond}, 499)...)
	p.choose("#range", "all")
	p.shows(".call .track", "372 attempts not kept")
	p.click(".call")
	p.shows("#detail", "Attempt 16 ", "372 attempts not kept", "Attempt 500 ")
}

func TestFullRecorder(t *testing.T) {
	t.Parallel()
	for _, names := range []int{3, 100} {
		t.Run(fmt.Sprint(names, " names"), func(t *testing.T) {
			rec := view.NewRecorder()
			p, h := open(t, rec), newHistory(t, rec)
			type usage struct{ Elements, Heap, Calls, Redraw float64 }
			// Each round replaces all that the recorder holds.
			round := func(n int) usage {
				const calls = 1500
				start := time.Now().Add(-time.Minute)
				for i := range calls {
					name, at := fmt.Sprint("service ", i%names), start.Add(time.Duration(i)*time.Minute/calls)
					h.call(name, at)
					h.call(name, at, 200*time.Millisecond, 400*time.Millisecond)
					h.source(name).Transition(circuit.Transition{From: circuit.State(i / names % 2), To: circuit.State(1 - i/names%2), At: at}, trace.SpanContext{})
				}
				p.until(`[...document.querySelectorAll(".tally")].every((e) => e.textContent.replaceAll(",", "").includes("%d recovered")) && document.querySelector(".tally")`, n*calls/names)
				return eval[usage](p, `(() => {
					const start = performance.now();
					render();
					document.body.offsetHeight; // forces the layout
					const Redraw = performance.now() - start;
					gc();
					return {
						Redraw, Elements: document.querySelectorAll("*").length, Heap: performance.memory.usedJSHeapSize,
						Calls: view.data.groups.flatMap((g) => g.calls).length,
					};
				})()`)
			}
			p.choose("#range", "5m")
			round(1)
			early := round(2)
			var late usage
			for n := 3; n <= 6; n++ {
				late = round(n)
				t.Logf("%.0f calls, %.0f elements, %.1f MiB of heap, redrawn in %.0f ms", late.Calls, late.Elements, late.Heap/(1<<20), late.Redraw)
			}
			if late.Heap > 1.5*early.Heap || late.Calls > 1.1*early.Calls || late.Elements > float64(200+names*400) {
				t.Errorf("the page grew from %+v to %+v", early, late)
			}
			rows := len(p.all(".call", "id"))
			p.click("[data-action=more]")
			p.until(`document.querySelectorAll(".call").length > %d`, rows)
			p.choose("#outcome", "recovered")
			p.click(".call")
			p.shows("#detail", "Attempt 3")
		})
	}
}
