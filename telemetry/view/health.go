package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/telemetry"
)

// roomForNames is how many characters of names a sentence has room for.
const roomForNames = 40

// health answers the first questions: what is failing, since when, is anything
// lost, and what comes next?
type health struct {
	Headline string  `json:"headline"`
	Failing  []fault `json:"failing"`
	Lost     int64   `json:"lost"`
	// Warning says that something deserves a look even if nothing is failing.
	Warning bool `json:"warning,omitzero"`
}

type fault struct {
	label
	Since      millis `json:"since_ms,omitzero"`
	Activity   string `json:"activity,omitzero"`
	Error      string `json:"error,omitzero"`
	StatusCode string `json:"status_code,omitzero"`
}

// assessHealth uses a component's status if it is watched, and otherwise its
// spans.
func (s *snapshot) assessHealth() health {
	h := health{Failing: []fault{}}
	var last millis
	for _, st := range s.Statuses {
		if st.down() {
			h.Failing = append(h.Failing, fault{st.label, st.Since, st.Activity, st.LastError, st.StatusCode})
		}
		h.Lost, last = h.Lost+st.Lost, max(last, lastLoss(st.Losses))
		h.Warning = h.Warning || st.Warning != ""
	}
	for _, g := range s.Groups {
		if g.Watched {
			continue
		}
		h.Lost, last = h.Lost+g.Lost, max(last, lastLoss(g.Losses))
		if g.failingSince != 0 || g.trippedSince() != 0 {
			h.Failing = append(h.Failing, g.fault(s.Now))
		}
	}
	slices.SortStableFunc(h.Failing, func(a, b fault) int { return cmp.Compare(a.Since, b.Since) })
	h.Warning = h.Warning || h.Lost > 0

	sentences := []string{s.describeFaults(h.Failing), s.describeData(&h, last), s.describeOutlook(), s.describeCrash()}
	h.Headline = strings.Join(slices.DeleteFunc(sentences, func(text string) bool { return text == "" }), " ")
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

// describeFaults names what is in the worst condition that there is.
func (s *snapshot) describeFaults(faults []fault) string {
	if len(s.Statuses)+len(s.Groups) == 0 {
		return "Nothing is recorded yet."
	}
	if len(faults) > 0 {
		return "Failing: " + s.listFaults(faults) + "."
	}
	for _, condition := range []struct {
		title string
		holds func(*status) (ok bool, since millis)
	}{
		{"Losing data", func(st *status) (bool, millis) { return st.losingData(s.Now), 0 }},
		{"Shedding load", func(st *status) (bool, millis) { return st.State == telemetry.StateShedding, st.Since }},
		{"Falling behind", func(st *status) (bool, millis) { return st.fallingBehind(), 0 }},
		{"On a fallback", func(st *status) (bool, millis) { return st.onFallback(), st.Phase.Time }},
		{"Catching up", func(st *status) (bool, millis) { return st.catchingUp(), 0 }},
	} {
		for i := range s.Statuses {
			if ok, since := condition.holds(&s.Statuses[i]); ok {
				faults = append(faults, fault{label: s.Statuses[i].label, Since: since})
			}
		}
		if len(faults) > 0 {
			return condition.title + ": " + s.listFaults(faults) + "."
		}
	}
	return "Nothing is failing."
}

// listFaults names the first fault with its length, and as many others as fit.
func (s *snapshot) listFaults(faults []fault) string {
	first, others := faults[0], faults[1:]
	text := shorten(first.Name, roomForNames) + forHowLong(first.Since, s.Now)
	room, separator := roomForNames-len(first.Name), ", also "
	for i, f := range others {
		if room -= len(f.Name); room < 0 {
			return fmt.Sprintf("%s, and %d more", text, len(others)-i)
		}
		text, separator = text+separator+f.Name, ", "
	}
	return text
}

// describeData says what has not reached a backend. "Nothing is lost" needs every count to agree.
func (s *snapshot) describeData(h *health, last millis) string {
	var queued, deferred, stuck, deleted int64
	var refused refusal
	hasCounts, hasStuck, hasBacklog := false, false, len(h.Failing) > 0
	for _, st := range s.Statuses {
		if st.Items != nil {
			hasCounts, hasBacklog = true, hasBacklog || st.Forecast != nil
			queued, deferred = queued+st.Items.Queued, deferred+st.deferred
		}
		for _, d := range st.OnDisk {
			if d.Kind == diskDeleted {
				deleted += d.Items
			} else if d.Kind != diskSent {
				stuck, hasStuck = stuck+d.Items, true
			}
		}
		for _, r := range st.Refusals {
			refused.Requests, refused.Items, refused.Last = refused.Requests+r.Requests, refused.Items+r.Items, max(refused.Last, r.Last)
		}
	}
	var sentences []string
	switch {
	case h.Lost > 0 && last != 0:
		sentences = append(sentences, fmt.Sprintf("%s lost, the last %s.", plural(h.Lost, "item"), ago(last, s.Now)))
	case h.Lost > 0:
		sentences = append(sentences, plural(h.Lost, "item")+" lost.")
	case deleted > 0:
		sentences = append(sentences, plural(deleted, "rejected item")+" deleted.")
	}
	if refused.Requests > 0 {
		sentences = append(sentences, fmt.Sprintf("%s, the last %s.", describeRefused(refused.Requests, refused.Items), ago(refused.Last, s.Now)))
	}
	if hasStuck {
		sentences = append(sentences, plural(stuck, "item")+" on disk, not being sent.")
	}
	switch {
	case len(sentences) > 0 || !hasCounts: // without an exporter's counts, a loss could go unseen
		return strings.Join(sentences, " ")
	case hasBacklog && queued > 0:
		return "Nothing is lost: " + plural(queued, "item") + " queued."
	case deferred > 0:
		return "Nothing is lost: " + plural(deferred, "item") + " deferred."
	case s.describeCrash() != "": // nothing counts what the process had not yet written down
		return ""
	}
	return "Nothing is lost."
}

// describeOutlook gives the worst forecast: the earliest loss, or else a backlog with no
// end in sight, or else the one that will take longest.
func (s *snapshot) describeOutlook() string {
	var losing, stuck, unknown, slowest *forecast
	for _, st := range s.Statuses {
		switch f := st.Forecast; {
		case f == nil:
		case f.LossAt != 0:
			if losing == nil || f.LossAt < losing.LossAt {
				losing = f
			}
		case f.Trend == telemetry.TrendNotShrinking:
			stuck = f
		case f.EmptyAt == 0:
			unknown = f
		case slowest == nil || f.EmptyAt > slowest.EmptyAt:
			slowest = f
		}
	}
	if losing != nil && losing.EmptyAt == 0 {
		return losing.Summary
	} else if losing != nil {
		return losing.loss
	}
	if f := cmp.Or(stuck, unknown, slowest); f != nil {
		return f.course
	}
	return ""
}

func (s *snapshot) describeCrash() (text string) {
	for _, st := range s.Statuses {
		text = cmp.Or(text, st.crash)
	}
	return text
}
