package browser_test

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry/view"
)

func TestTransitionsLineUpWithTheBand(t *testing.T) {
	t.Parallel()
	rec := view.NewRecorder()
	p, source := open(t, rec), newHistory(t, rec).source("db")
	opened := time.Now().Add(-40 * time.Second).Truncate(time.Second)
	for _, transition := range []circuit.Transition{
		{From: circuit.Closed, To: circuit.Open, At: opened, Reason: "failures", Cause: record.Typed("503", errors.New("overloaded"))},
		{From: circuit.Open, To: circuit.HalfOpen, At: opened.Add(20 * time.Second), Reason: "cooled_down"},
	} {
		source.Transition(transition, trace.SpanContext{})
	}
	p.choose("#range", "all")
	p.shows(".band", "half-open since")
	p.tabTo(".band")
	p.press(kb.Enter)
	p.tabTo("details:last-of-type summary")
	p.press(kb.Enter)
	p.shows("#detail details[open]", opened.Format("15:04:05.000"), "closed → open", "open for 20 s", "503 overloaded")

	for _, band := range []string{".band", "#detail .alone"} {
		offset := eval[float64](p, `[".marker", ".period.open"].map((mark) => document.querySelector(%q + mark).getBoundingClientRect().x).reduce((a, b) => a - b)`, band+" ")
		if math.Abs(offset) > 2 {
			t.Errorf("in %s, the transition is %.1f px from the period that it began", band, offset)
		}
	}
	check.Equal(t, "columns of times", len(slices.Compact(p.all("#detail time", "offsetLeft.toString()"))), 1)
}
