package view

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/telemetry"
)

// snapshot is what the page and the text timeline draw, and the JSON document.
type snapshot struct {
	Now     millis `json:"now_ms"`
	Started millis `json:"started_ms"`
	Cursor  string `json:"cursor"`
	// ForOperators says that the reader cannot change the program's code.
	ForOperators bool `json:"for_operators,omitzero"`
	health
	Statuses  []status    `json:"statuses"`
	Groups    []groupView `json:"groups"`
	Forgotten int64       `json:"evicted_groups"` // groups removed to make room for others
}

type groupView struct {
	label
	Totals      map[telemetry.Outcome]int64 `json:"totals"`
	Lost        int64                       `json:"lost"`
	Evicted     int64                       `json:"evicted_calls"`
	Calls       []call                      `json:"calls"`
	Transitions []transition                `json:"transitions"`
	Periods     []period                    `json:"periods"`
	Switches    []transition                `json:"switches,omitzero"`
	InUse       []period                    `json:"destination_periods,omitzero"`
	Losses      []loss                      `json:"losses,omitzero"`
	OverBudget  *overBudget                 `json:"over_budget,omitzero"`
	// Watched says that a status covers this name, and knows better than the spans
	// what is failing and lost.
	Watched bool `json:"watched,omitzero"`
	// Unchanged has the IDs of the calls, transitions and switches left out because
	// the reader's cursor shows that it has them.
	Unchanged []uint64 `json:"unchanged,omitzero"`

	failingSince  millis // zero unless the group counts as failing
	periodsOrigin millis // zero unless every transition is kept
	failures      failureRun
	waiting       waitingCalls
	lastOpened    transition
}

// snapshot copies what is kept. With the cursor of an earlier snapshot, it
// leaves out what has not changed since.
func (r *Recorder) snapshot(cursor string, withHistory bool) *snapshot {
	statuses := r.statuses(withHistory)
	r.mu.Lock()
	s := r.store.copy(cursor)
	r.mu.Unlock()

	listOnce(statuses)
	s.Statuses, s.ForOperators = statuses, r.wording != nil
	for i := range s.Groups {
		s.Groups[i].complete(r.store.revisionAt(cursor))
	}
	s.addSteadyBreakers()
	for i := range s.Groups {
		g := &s.Groups[i]
		for i := range statuses {
			g.Watched = g.Watched || statuses[i].covers(g.label)
			if statuses[i].label == g.label {
				g.Lost = max(g.Lost-statuses[i].sentAgain, 0)
			}
		}
	}
	// A fixed order, so that rows stay under the pointer.
	slices.SortFunc(s.Groups, func(a, b groupView) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Component, b.Component))
	})
	s.health = s.assessHealth()
	return s
}

// cursorPrefix tells this store's cursors from those of an earlier process.
func (s *store) cursorPrefix() string { return strconv.FormatInt(int64(s.started*1000), 36) + "-" }

// revisionAt returns the revision in a cursor, or zero. It needs no lock.
func (s *store) revisionAt(cursor string) uint64 {
	if digits, ok := strings.CutPrefix(cursor, s.cursorPrefix()); ok {
		if revision, err := strconv.ParseUint(digits, 10, 64); err == nil {
			return revision
		}
	}
	return 0
}

// copy does as little as it can, because it holds the lock that every recorded
// span needs.
func (s *store) copy(cursor string) *snapshot {
	after := s.revisionAt(cursor)
	snap := &snapshot{
		Now:       instant(time.Now()),
		Started:   s.started,
		Cursor:    s.cursorPrefix() + strconv.FormatUint(s.revision, 10),
		Groups:    make([]groupView, 0, len(s.groups)),
		Forgotten: s.evictedGroups,
	}
	for _, g := range s.groups {
		v := newGroupView(g.label)
		maps.Copy(v.Totals, g.totals)
		v.Lost, v.Losses, v.Evicted = g.lost, slices.Clone(g.losses), g.evicted
		if g.overBudget.Calls > 0 {
			v.OverBudget = new(g.overBudget)
		}
		if g.failures.since+minFailingTime <= snap.Now && snap.Now <= g.failures.expires {
			v.failingSince, v.failures = g.failures.since, g.failures
		}
		if !g.evictedTransitions && s.evictedGroups == 0 {
			v.periodsOrigin = s.started
		}
		for _, b := range g.buckets {
			for e := b.items.Front(); e != nil; e = e.Next() {
				v.add(e.Value.(item), after)
			}
		}
		snap.Groups = append(snap.Groups, v)
	}
	return snap
}

// newGroupView has empty lists, which are easier on readers of JSON than null.
func newGroupView(l label) groupView {
	return groupView{label: l, Totals: map[telemetry.Outcome]int64{}, Calls: []call{}, Transitions: []transition{}}
}

func (v *groupView) add(it item, after uint64) {
	switch it := it.(type) {
	case *transition:
		if it.isSwitch {
			v.Switches = append(v.Switches, *it)
		} else {
			v.Transitions = append(v.Transitions, *it) // periods needs them all
		}
	case *call:
		v.waiting.add(it)
		if it.revision <= after {
			v.Unchanged = append(v.Unchanged, it.ID)
			return
		}
		c := *it
		c.Attempts = append([]attempt{}, it.Attempts...)
		v.Calls = append(v.Calls, c)
	}
}

func (v *groupView) complete(after uint64) {
	slices.SortFunc(v.Calls, func(a, b call) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.ID, b.ID)) })
	for i := range v.Calls {
		v.Calls[i].complete()
	}
	byStart := func(a, b transition) int { return cmp.Compare(a.Start, b.Start) }
	slices.SortStableFunc(v.Transitions, byStart)
	slices.SortStableFunc(v.Switches, byStart)
	for _, t := range v.Transitions {
		if t.To == telemetry.StateOpen {
			v.lastOpened = t
		}
	}
	v.Periods = periods(v.Transitions, telemetry.StateClosed, v.periodsOrigin)
	if len(v.Switches) > 0 {
		v.InUse = periods(v.Switches, v.Switches[0].From, v.periodsOrigin)
	}
	v.Transitions, v.Switches = v.changed(v.Transitions, after), v.changed(v.Switches, after)
	for i, l := range v.Losses {
		v.Losses[i] = l.complete()
	}
	if b := v.OverBudget; b != nil {
		b.Summary = plural(b.Calls, "call") + " not retried"
	}
}

// changed moves the transitions that the reader has to Unchanged, and returns the rest.
func (v *groupView) changed(transitions []transition, after uint64) []transition {
	return slices.DeleteFunc(transitions, func(t transition) bool {
		if t.revision <= after {
			v.Unchanged = append(v.Unchanged, t.ID)
		}
		return t.revision <= after
	})
}

// addSteadyBreakers adds one closed period for each watched breaker that has no
// transition.
func (s *snapshot) addSteadyBreakers() {
	if len(s.Groups) == 0 {
		return // the recorder may not be wired up, and the views must say so
	}
	for _, st := range s.Statuses {
		if st.Component != telemetry.ComponentBreaker || st.State != telemetry.StateClosed ||
			slices.ContainsFunc(s.Groups, func(g groupView) bool { return g.label == st.label }) {
			continue
		}
		g, start := newGroupView(st.label), s.Started
		if s.Forgotten > 0 { // perhaps with this breaker's transitions
			start = max(start, st.Since)
		}
		g.Periods = []period{{State: st.State, Start: start}}
		s.Groups = append(s.Groups, g)
	}
}

// rank puts exporters and listeners first, as their statuses are.
func (v *groupView) rank() int {
	switch v.Component {
	case telemetry.ComponentExporter:
		return 0
	case telemetry.ComponentListener:
		return 1
	}
	return 2
}
