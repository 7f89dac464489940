package view

import (
	"fmt"
	"strings"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	statusIndent = "  "
	factIndent   = "    "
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
	if s.Crash != nil {
		t.printFact(yellow, s.Crash.Summary)
	}
	t.printLosses(s.Losses)
	if s.SetAside != nil {
		t.printFact(yellow, s.SetAside.Summary+". To send them again:")
		t.line(factIndent, statusIndent, s.SetAside.Command) // in one piece, to be copied
	}
	for _, data := range s.Stranded {
		t.printFact(yellow, data.Summary+". To send them:")
		t.line(factIndent, statusIndent, data.Command)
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

func (t *timeline) printCondition(indent, subject string, s *status) {
	if s.Address != "" && s.Failover == nil {
		subject += " at " + s.Address
	}
	text, c := subject+": "+stateText(s.State), plain
	switch {
	case failing(s.State):
		c = red
		if s.Since != 0 {
			text += ", first failure " + ago(s.Since, t.Now)
		}
	case s.State == telemetry.StateShedding:
		text, c = text+forHowLong(s.Since, t.Now), yellow
	case s.Warning != "":
		text, c = text+", but "+s.Warning, yellow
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
		subject := "destination " + f.Destinations[i].Name
		if i == f.Active {
			subject += " (in use" + forHowLong(f.Since, t.Now) + ")"
		}
		t.printCondition(factIndent, subject, &f.Destinations[i])
	}
}

func (t *timeline) printLosses(losses []loss) {
	for _, l := range losses {
		when := ago(l.Last, t.Now)
		if first := ago(l.First, t.Now); first != when {
			when = "first " + first + ", last " + when
		}
		t.printFact(red, l.Summary+", "+when+":")
		t.wrap(factIndent+statusIndent, len(factIndent+statusIndent), plain, withCode(l.StatusCode, l.Message))
	}
}

// printUnwatched prints what is worth a card although only spans tell of it.
func (t *timeline) printUnwatched(g *groupView) {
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
