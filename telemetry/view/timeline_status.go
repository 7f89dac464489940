package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	statusIndent  = "  "
	factIndent    = "    "
	messageIndent = "      "
)

// printStatus prints what the page shows on a card.
func (t *timeline) printStatus(s *status) {
	t.printCondition(statusIndent, fmt.Sprintf("%s %s", s.Component, s.Name), s)
	if n := s.Items; n != nil {
		t.printFact(plain, fmt.Sprintf("%s queued, %s delivered, %s dropped, %s rejected",
			number(n.Queued), number(n.Delivered), number(n.Dropped), number(n.Rejected)))
	}
	if s.Load != nil {
		t.printFact(plain, s.Load.Summary)
		t.printFact(plain, s.Load.Refusals)
	}
	if s.Queue != nil && s.Queue.Bytes > 0 {
		t.printFact(plain, s.Queue.Summary)
	}
	if s.Forecast != nil {
		t.printFact(bold, s.Forecast.Summary)
	}
	for _, f := range s.Facts {
		t.printFact(yellow, f.Summary)
		t.printMessage(withCode(f.StatusCode, f.Message))
	}
	t.printLosses(s.Losses)
	for _, r := range s.Refusals {
		t.printFact(yellow, r.Summary+", "+t.when(r.First, r.Last)+":")
		t.printMessage(r.Message)
	}
	for i := range s.OnDisk {
		t.printOnDisk(&s.OnDisk[i])
	}
	if s.Failover != nil {
		t.printDestinations(s.Failover)
	}
	if s.Items == nil || *s.Items == (items{}) {
		return
	}
	if s.Pace != nil {
		t.printFact(dim, s.Pace.Summary)
	}
	if s.History != nil {
		t.printFact(dim, s.History.Summary)
	}
}

func (t *timeline) printFact(c color, text string) { t.paragraph(factIndent, c, text) }

// printMessage prints the words of a server or a program, beneath a fact.
func (t *timeline) printMessage(text string) {
	if text != "" {
		t.wrap(messageIndent, len(messageIndent), plain, text)
	}
}

func (t *timeline) printOnDisk(d *onDisk) {
	t.printFact(yellow, strings.TrimSuffix(d.Summary+": "+d.Note, ": "))
	for _, l := range d.Reasons {
		t.printMessage(number(l.Items) + " x " + l.describe())
	}
	if d.Command != "" {
		t.line(messageIndent, d.Command) // in one piece, to be copied
	}
	t.paragraph(messageIndent, dim, d.Needs)
}

func (t *timeline) printCondition(indent, subject string, s *status) {
	if s.Address != "" && s.Failover == nil {
		subject += " at " + s.Address
	}
	text, c := subject+": "+s.Condition, plain
	switch {
	case s.Tone == toneIdle:
	case s.down():
		c = red
		if s.Since != 0 {
			text += ", first failure " + ago(s.Since, t.Now)
		}
	case s.State == telemetry.StateShedding || s.Condition == warningFallback:
		text, c = text+forHowLong(s.Phase.Time, t.Now), yellow
	case s.Tone == toneUnsure:
		c = yellow
	}
	if s.Streak != "" {
		text += ", " + s.Streak
	}
	t.wrap(indent, len(indent), c, text)
	indent += statusIndent
	t.paragraph(indent, plain, s.Activity)
	if s.LastError != "" {
		t.wrap(indent, len(indent), plain, "last error: "+withCode(s.StatusCode, s.LastError))
	}
}

func (t *timeline) printDestinations(f *failover) {
	for i := range f.Destinations {
		t.printCondition(factIndent, "destination "+f.Destinations[i].Name, &f.Destinations[i])
	}
}

func (t *timeline) printLosses(losses []loss) {
	for _, l := range losses {
		c := red
		if l.SentAgain {
			c = plain
		}
		t.printFact(c, l.Summary+", "+t.when(l.First, l.Last)+":")
		t.printMessage(l.describe())
	}
}

func (l loss) describe() string {
	if l.Varied {
		return "such as " + withCode(l.StatusCode, l.Message)
	}
	return withCode(l.StatusCode, l.Message)
}

func (t *timeline) when(first, last millis) string {
	if ago(first, t.Now) == ago(last, t.Now) {
		return ago(last, t.Now)
	}
	return "first " + ago(first, t.Now) + ", last " + ago(last, t.Now)
}

// printUnwatched prints what is worth a card although only spans tell of it.
func (t *timeline) printUnwatched(g *groupView) {
	if i := slices.IndexFunc(t.Failing, func(f fault) bool { return f.label == g.label }); i >= 0 && !g.Watched {
		f := t.Failing[i]
		t.printCondition(statusIndent, fmt.Sprintf("%s %s", g.Component, g.Name), &status{
			State: telemetry.StateFailing, Condition: "failing", Since: f.Since, Activity: f.Activity, LastError: f.Error, StatusCode: f.StatusCode,
		})
	}
	if !g.Watched && len(g.Losses) > 0 {
		t.wrap(statusIndent, len(statusIndent), plain, fmt.Sprintf("%s %s:", g.Component, g.Name))
		t.printLosses(g.Losses)
	}
	if b := g.OverBudget; b != nil {
		t.paragraph(statusIndent, yellow, fmt.Sprintf("retry budget of %s ran out: %s, the last %s",
			shorten(g.Name, roomForNames), b.Summary, ago(b.Last, t.Now)))
	}
}

// withCode makes sure that a message begins with its status code, since it is
// the middle of a long one that is cut.
func withCode(code, message string) string {
	if code == "" || strings.HasPrefix(message, code) || strings.HasPrefix(message, "HTTP "+code) {
		return message
	}
	if http := "HTTP " + code + " "; strings.Contains(message, http) {
		return http + strings.Replace(message, http, "", 1)
	}
	return code + " " + message
}
