package spoolcmd

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// mostReasons bounds the memory for backends whose every message is different.
const mostReasons = 10

// A tally sums up a queue's data with one mark. Its JSON is a promise to users.
type tally struct {
	Signal    string `json:"signal"`
	State     string `json:"state"`
	Tenant    tenant `json:"tenant,omitempty"`
	Mark      string `json:"mark,omitempty"`
	Directory string `json:"directory"`
	Batches   int64  `json:"batches"`
	Items     int64  `json:"items"`
	// Bytes is the size as uncompressed protobuf, of whole batches.
	Bytes   int64     `json:"bytes"`
	Oldest  time.Time `json:"oldest"`
	Newest  time.Time `json:"newest"`
	Reasons []reason  `json:"reasons,omitempty"`

	noun string
}

type reason struct {
	Text  string `json:"reason"`
	Items int64  `json:"items"`
}

// count returns a tally for each mark that has data in the queue.
func count(ctx context.Context, q queue, problem func(error)) (tallies []*tally) {
	for e := range q.chosen(ctx, spool.Walk(q.path()), problem) {
		i := slices.IndexFunc(tallies, func(t *tally) bool { return t.Mark == e.Owner })
		if i < 0 {
			i, tallies = len(tallies), append(tallies, newTally(q, e))
		}
		labels, err := e.Labels()
		if err != nil {
			problem(err)
		}
		tallies[i].add(e, labels[spool.ReasonLabel])
	}
	for _, t := range tallies {
		slices.SortStableFunc(t.Reasons, func(a, b reason) int { return cmp.Compare(b.Items, a.Items) })
	}
	return tallies
}

func newTally(q queue, first *spool.Entry) *tally {
	t := &tally{
		Signal: q.signal.Name, State: "waiting", Tenant: q.tenant, Mark: first.Owner, Directory: q.path(),
		Oldest: first.Born.UTC(), Newest: first.Born.UTC(), noun: q.signal.Noun,
	}
	if q.rejected {
		t.State = "rejected"
	}
	return t
}

func (t *tally) add(e *spool.Entry, why string) {
	items := int64(itemsOf(e))
	t.Batches, t.Items, t.Bytes = t.Batches+1, t.Items+items, t.Bytes+int64(e.Size)
	if born := e.Born.UTC(); born.Before(t.Oldest) {
		t.Oldest = born
	} else if born.After(t.Newest) {
		t.Newest = born
	}
	if why == "" {
		return
	}
	i := slices.IndexFunc(t.Reasons, func(r reason) bool { return r.Text == why })
	switch {
	case i >= 0:
		t.Reasons[i].Items += items
	case len(t.Reasons) < mostReasons:
		t.Reasons = append(t.Reasons, reason{why, items})
	case len(t.Reasons) == mostReasons:
		t.Reasons = append(t.Reasons, reason{"other reasons", items})
	default:
		t.Reasons[mostReasons].Items += items
	}
}

func totalItems(tallies []*tally) (items int64) {
	for _, t := range tallies {
		items += t.Items
	}
	return items
}
