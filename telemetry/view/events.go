package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// An event is a line of the timeline's log: a transition, or failed attempts in
// close succession that met the same error and had their waits chosen alike.
type event struct {
	at         millis
	transition *transition
	attempts   []attempt
}

func (v *groupView) events() []event {
	var all []event
	for i := range v.Calls {
		for j, a := range v.Calls[i].Attempts {
			if a.Failed {
				all = append(all, event{at: a.End, attempts: v.Calls[i].Attempts[j : j+1 : j+1]})
			}
		}
	}
	for _, t := range slices.Concat(v.Transitions, v.Switches) {
		all = append(all, event{at: t.Start, transition: &t})
	}
	slices.SortStableFunc(all, func(a, b event) int { return cmp.Compare(a.at, b.at) })

	var merged []event
	for _, e := range all {
		if last := len(merged) - 1; last >= 0 && merged[last].alike(e) {
			merged[last].attempts = append(merged[last].attempts, e.attempts...)
		} else {
			merged = append(merged, e)
		}
	}
	return merged
}

func (e event) alike(other event) bool {
	if e.transition != nil || other.transition != nil {
		return false
	}
	a, b := e.attempts[len(e.attempts)-1], other.attempts[0]
	return a.Error == b.Error && a.Destination == b.Destination && a.WaitSource == b.WaitSource && b.Start <= a.End+a.Wait+second
}

func (e event) describe() (glyph, string) {
	if e.transition != nil {
		return e.transition.describe()
	}
	text := plural(int64(len(e.attempts)), "attempt") + " failed"
	if to := e.attempts[0].Destination; to != "" {
		text += " at " + to
	}
	if waits := waitSummary(e.attempts); waits != "" {
		text += ", wait " + waits
	}
	first := &e.attempts[0]
	return glyphFailed, text + ": " + withCode(first.StatusCode, cmp.Or(first.Error, first.ErrorType))
}

func (t *transition) describe() (glyph, string) {
	g, what := stateGlyphs[t.To], fmt.Sprintf("breaker %s -> %s", stateText(t.From), stateText(t.To))
	if t.isSwitch {
		g, what = glyphSwitch, fmt.Sprintf("destination %s -> %s", t.From, t.To)
	}
	text := fmt.Sprintf("%s (%s)", what, strings.ReplaceAll(t.Reason, "_", " "))
	if t.CauseText != "" {
		text += ": " + withCode(t.StatusCode, t.CauseText)
	}
	return g, text
}
