package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxNamed is how many failing components the headline names.
const maxNamed = 3

// verdict answers the first questions: what is failing, since when, and is
// anything lost?
type verdict struct {
	Headline string  `json:"headline"`
	Failing  []fault `json:"failing"`
	Lost     int64   `json:"lost"`
}

type fault struct {
	label
	Since millis `json:"since_ms,omitzero"`
}

// judge believes a component's status where it has one, and its spans where not.
func (s *snapshot) judge() verdict {
	v := verdict{Failing: []fault{}}
	watched := make(map[label]bool)
	var queued int64
	hasBooks := false
	for _, st := range s.Statuses {
		watched[st.label] = true
		if failing(st.State) {
			v.Failing = append(v.Failing, fault{st.label, st.Since})
		}
		if st.Items != nil {
			hasBooks = true
			v.Lost += st.Items.Dropped + st.Items.Rejected
			queued += st.Items.Queued
		}
	}
	for _, g := range s.Groups {
		if watched[g.label] {
			continue
		}
		v.Lost += g.Lost
		if since := cmp.Or(g.failingSince, g.trippedSince()); since != 0 {
			v.Failing = append(v.Failing, fault{g.label, since})
		}
	}
	slices.SortStableFunc(v.Failing, func(a, b fault) int { return cmp.Compare(a.Since, b.Since) })

	v.Headline = s.describeFaults(v.Failing)
	switch {
	case v.Lost > 0:
		v.Headline += " " + plural(v.Lost, "item") + " lost."
	case hasBooks && queued > 0 && len(v.Failing) > 0:
		v.Headline += " Nothing is lost: " + plural(queued, "item") + " queued."
	case hasBooks: // without them, a loss could go unseen
		v.Headline += " Nothing is lost."
	}
	return v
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
