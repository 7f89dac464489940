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
	Since millis `json:"since_ms,omitzero"`
}

// assessHealth uses a component's status if it is watched, and otherwise its
// spans.
func (s *snapshot) assessHealth() health {
	h := health{Failing: []fault{}}
	var lastLoss millis
	count := func(lost int64, losses []loss) {
		h.Lost += lost
		if len(losses) > 0 {
			lastLoss = max(lastLoss, losses[0].Last)
		}
	}
	for _, st := range s.Statuses {
		if failing(st.State) {
			h.Failing = append(h.Failing, fault{st.label, st.Since})
		}
		if st.Items != nil {
			count(st.Items.lost(), st.Losses)
		}
		h.Warning = h.Warning || st.Warning != ""
	}
	for _, g := range s.Groups {
		if g.Watched {
			continue
		}
		count(g.Lost, g.Losses)
		if since := cmp.Or(g.failingSince, g.trippedSince()); since != 0 {
			h.Failing = append(h.Failing, fault{g.label, since})
		}
	}
	slices.SortStableFunc(h.Failing, func(a, b fault) int { return cmp.Compare(a.Since, b.Since) })
	h.Warning = h.Warning || h.Lost > 0

	sentences := []string{s.describeFaults(h.Failing), s.describeLoss(&h, lastLoss), s.describeOutlook()}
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

func (s *snapshot) describeFaults(faults []fault) string {
	var losing, shedding, behind, diverted []fault
	for _, st := range s.Statuses {
		if st.losingData(s.Now) {
			losing = append(losing, fault{label: st.label})
		}
		if st.State == telemetry.StateShedding {
			shedding = append(shedding, fault{st.label, st.Since})
		}
		if st.fallingBehind() {
			behind = append(behind, fault{label: st.label})
		}
		if st.onFallback() {
			diverted = append(diverted, fault{st.label, st.Failover.Since})
		}
	}
	switch {
	case len(s.Statuses)+len(s.Groups) == 0:
		return "Nothing is recorded yet."
	case len(faults) > 0:
		return "Failing: " + s.listFaults(faults) + "."
	case len(losing) > 0:
		return "Losing data: " + s.listFaults(losing) + "."
	case len(shedding) > 0:
		return "Shedding load: " + s.listFaults(shedding) + "."
	case len(behind) > 0:
		return "Falling behind: " + s.listFaults(behind) + "."
	case len(diverted) > 0:
		return "On a fallback: " + s.listFaults(diverted) + "."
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

func (s *snapshot) describeLoss(h *health, last millis) string {
	var queued, aside int64
	hasCounts, hasStranded, hasBacklog := false, false, len(h.Failing) > 0
	for _, st := range s.Statuses {
		if st.Items != nil {
			hasCounts, hasBacklog = true, hasBacklog || st.Forecast != nil
			queued += st.Items.Queued
		}
		if st.SetAside != nil {
			aside += st.SetAside.Items
		}
		hasStranded = hasStranded || len(st.Stranded) > 0
	}
	switch {
	case h.Lost > 0 && last != 0:
		return fmt.Sprintf("%s lost, the last %s.", plural(h.Lost, "item"), ago(last, s.Now))
	case h.Lost > 0:
		return plural(h.Lost, "item") + " lost."
	case !hasCounts: // without an exporter's counts, a loss could go unseen
		return ""
	case hasBacklog && queued > 0:
		return "Nothing is lost: " + plural(queued, "item") + " queued."
	case aside > 0:
		return plural(aside, "item") + " set aside by an earlier run."
	case hasStranded:
		return "Data is stranded in a spool." // uncounted, since exporters that share one all report it
	}
	return "Nothing is lost."
}

// describeOutlook gives the worst forecast: the earliest loss, or else a backlog
// that is not shrinking, or else the one that will take longest.
func (s *snapshot) describeOutlook() string {
	var losing, stuck, slowest *forecast
	for _, st := range s.Statuses {
		switch f := st.Forecast; {
		case f == nil || f.Summary == "":
		case f.LossAt != 0:
			if losing == nil || f.LossAt < losing.LossAt {
				losing = f
			}
		case st.fallingBehind():
			stuck = f
		case slowest == nil || f.EmptyAt > slowest.EmptyAt:
			slowest = f
		}
	}
	if losing != nil {
		return losing.loss
	}
	if f := cmp.Or(stuck, slowest); f != nil {
		return f.course
	}
	return ""
}
