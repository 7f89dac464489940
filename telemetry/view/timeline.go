package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	defaultRows   = 4
	eventsPerRow  = 4
	marginColumns = 14
)

var margin = strings.Repeat(" ", marginColumns)

// A TimelineOption configures [Recorder.WriteTimeline].
type TimelineOption func(*timeline)

// WithRows sets how many calls of each name get a row of their own. The log of
// failures and transitions may be four times as long. Zero or less means the
// default of 4.
func WithRows(n int) TimelineOption {
	return func(t *timeline) {
		if n > 0 {
			t.rows = n
		}
	}
}

type timeline struct {
	*printer
	*snapshot
	scale scale
	rows  int
}

// WriteTimeline writes the present state of what is watched and then, for each
// name, its attempts, waits and breaker on one time axis, with a log of its
// failures and transitions. Its length does not grow with the number of calls.
//
// If w is a terminal, the timeline takes its width and is in colour, unless
// NO_COLOR is set or TERM is "dumb". Otherwise it is plain and 100 columns wide.
// In a test, pass t.Output().
func (r *Recorder) WriteTimeline(w io.Writer, opts ...TimelineOption) error {
	t := timeline{printer: newPrinter(w), snapshot: r.snapshot("", true), rows: defaultRows}
	for _, opt := range opts {
		opt(&t)
	}
	t.print()
	_, err := io.WriteString(w, t.out.String())
	return err
}

func (t *timeline) print() {
	t.paragraph("", bold, t.Headline)
	t.paragraph(statusIndent, dim, "counted over the last "+(t.Now-t.Started).String())
	for i := range t.Statuses {
		t.printStatus(&t.Statuses[i])
	}
	for i := range t.Groups {
		t.printUnwatched(&t.Groups[i])
	}
	if len(t.Groups) == 0 {
		advice := "No spans yet. Give the recorder to sdktrace.WithSpanProcessor, and that provider to otel.SetTracerProvider."
		if t.ForOperators {
			advice = "Nothing has been sent yet."
		}
		t.wrap("", 0, plain, advice)
		return
	}
	t.scale = t.fit()
	t.line()
	t.line(t.paint(dim, pad(t.scale.from.time().Format("15:04:05.000"), marginColumns)+t.scale.axis()))
	for i := range t.Groups {
		t.printGroup(&t.Groups[i])
		t.line()
	}
	t.wrap("", 0, dim, trackLegend)
}

// fit returns a scale from the first activity to the last.
func (t *timeline) fit() scale {
	var instants []millis
	for _, g := range t.Groups {
		for _, c := range g.Calls {
			instants = append(instants, c.Start, cmp.Or(c.End, t.Now))
		}
		for _, tr := range slices.Concat(g.Transitions, g.Switches) {
			instants = append(instants, tr.Start)
		}
		if g.trippedSince() != 0 {
			instants = append(instants, t.Now)
		}
	}
	if len(instants) == 0 {
		instants = []millis{t.Started, t.Now}
	}
	from := slices.Min(instants)
	return scale{from, max(slices.Max(instants), from+1), t.columns - marginColumns}
}

func (t *timeline) printGroup(g *groupView) {
	t.wrap("", 0, bold, fmt.Sprintf("%s (%s)%s", g.Name, g.Component, g.tally()))
	rows := g.notable(t.rows)
	if len(g.Calls) > len(rows) {
		all := newTrack(t.scale)
		for i := range g.Calls {
			all.drawAttempts(&g.Calls[i])
		}
		t.printTrack("all calls", plain, all)
	}
	if len(g.Periods) > 0 {
		band := newTrack(t.scale)
		band.drawBand(g.Periods)
		t.printTrack("breaker", plain, band)
	}
	for _, c := range rows {
		t.printCall(c)
	}
	t.printEvents(g.events())
}

func (t *timeline) printTrack(title string, c color, tr *track) {
	t.line(t.paint(c, pad("  "+title, marginColumns)), tr.render(t.printer))
}

func (t *timeline) printCall(c *call) {
	tr := newTrack(t.scale)
	tr.drawCall(c)
	tint := red
	switch c.Outcome {
	case outcomeRunning:
		tint = cyan
	case telemetry.OutcomeOK, telemetry.OutcomeRecovered:
		tint = green
	}
	t.printTrack(string(c.Outcome), tint, tr)
	text := fmt.Sprintf("%v: %s", cmp.Or(c.End, t.Now)-c.Start, c.Summary)
	if c.Waits != "" {
		text += "; waits " + c.Waits
	}
	if a := c.last(); c.Error != "" && (a == nil || !a.Failed || !strings.HasSuffix(c.Error, a.Error)) {
		text += "; " + withCode(c.StatusCode, c.Error) // the log has only the attempts' errors
	}
	if c.LossMessage != "" {
		text += "; " + c.LossMessage
	}
	t.wrap(margin, marginColumns, dim, text)
}

// printEvents leaves out the middle of a long log: the first and the latest
// events matter most.
func (t *timeline) printEvents(events []event) {
	half := min(t.rows, len(events)) * eventsPerRow / 2
	for i, e := range events {
		if left := len(events) - 2*half; left > 1 && i >= half && i < half+left {
			if i == half {
				t.line(margin, t.paint(dim, fmt.Sprintf("... %d more ...", left)))
			}
			continue
		}
		g, text := e.describe()
		offset := fmt.Sprintf("%+*.3fs ", marginColumns-4, float64((e.at-t.scale.from)/second))
		t.wrap(t.paint(dim, offset)+t.paint(g.color, string(cmp.Or(g.char, ' ')))+" ", len(offset)+2, plain, text)
	}
}

// tally counts the group's calls by outcome.
func (v *groupView) tally() string {
	var parts []string
	for _, outcome := range outcomes {
		n := v.Totals[outcome]
		for i := range v.Calls {
			if outcome == outcomeRunning && v.Calls[i].Outcome == outcome {
				n++
			}
		}
		if n > 0 {
			parts = append(parts, number(n)+" "+string(outcome))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	text := ": " + strings.Join(parts, ", ")
	if v.Evicted > 0 {
		text += "; the oldest " + number(v.Evicted) + " are no longer kept"
	}
	return text
}

// notable picks up to n calls, in order of time. It takes the newest of each
// outcome in turn, so that a flood of one does not hide another. Plain
// successes get rows only if all the calls fit.
func (v *groupView) notable(n int) []*call {
	type candidate struct{ index, round, rank int }
	var candidates []candidate
	rounds := make(map[telemetry.Outcome]int)
	for i, c := range slices.Backward(v.Calls) {
		if c.Troubled || c.End == 0 || len(v.Calls) <= n {
			candidates = append(candidates, candidate{i, rounds[c.Outcome], slices.Index(outcomes, c.Outcome)})
			rounds[c.Outcome]++
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(a.round-b.round, a.rank-b.rank) })
	candidates = candidates[:min(n, len(candidates))]
	slices.SortFunc(candidates, func(a, b candidate) int { return a.index - b.index })
	calls := make([]*call, len(candidates))
	for i, c := range candidates {
		calls[i] = &v.Calls[c.index]
	}
	return calls
}
