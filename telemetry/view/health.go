package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxNamed is how many failing components the headline names.
const maxNamed = 3

// health answers the first questions: what is failing, since when, and is
// anything lost?
type health struct {
	Headline string  `json:"headline"`
	Failing  []fault `json:"failing"`
	Lost     int64   `json:"lost"`
}

type fault struct {
	label
	Since millis `json:"since_ms,omitzero"`
}

// assessHealth uses a component's status if it is watched, and otherwise its
// spans.
func (s *snapshot) assessHealth() health {
	h := health{Failing: []fault{}}
	watched := make(map[label]bool)
	var queued int64
	hasItemCounts := false
	for _, st := range s.Statuses {
		watched[st.label] = true
		if failing(st.State) {
			h.Failing = append(h.Failing, fault{st.label, st.Since})
		}
		if st.Items != nil {
			hasItemCounts = true
			h.Lost += st.Items.Dropped + st.Items.Rejected
			queued += st.Items.Queued
		}
	}
	for _, g := range s.Groups {
		if watched[g.label] {
			continue
		}
		h.Lost += g.Lost
		if since := cmp.Or(g.failingSince, g.trippedSince()); since != 0 {
			h.Failing = append(h.Failing, fault{g.label, since})
		}
	}
	slices.SortStableFunc(h.Failing, func(a, b fault) int { return cmp.Compare(a.Since, b.Since) })

	h.Headline = s.describeFaults(h.Failing)
	switch {
	case h.Lost > 0:
		h.Headline += " " + plural(h.Lost, "item") + " lost."
	case hasItemCounts && queued > 0 && len(h.Failing) > 0:
		h.Headline += " Nothing is lost: " + plural(queued, "item") + " queued."
	case hasItemCounts: // without an exporter's counts, a loss could go unseen
		h.Headline += " Nothing is lost."
	}
	return h
}

// trippedSince returns when the group's breaker left the closed state, or zero
// if it is closed.
func (v *groupView) trippedSince() (since millis) {
	for _, p := range slices.Backward(v.Periods) {
		if !failing(p.State) {
			break
		}
		since = p.Start
	}
	return since
}

func (s *snapshot) describeFaults(faults []fault) string {
	if len(s.Statuses)+len(s.Groups) == 0 {
		return "Nothing is recorded yet."
	}
	if len(faults) == 0 {
		return "Nothing is failing."
	}
	var parts []string
	for _, f := range faults[:min(len(faults), maxNamed)] {
		parts = append(parts, f.Name+forHowLong(f.Since, s.Now))
	}
	if more := len(faults) - maxNamed; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return "Failing: " + strings.Join(parts, ", ") + "."
}
