package spoolcmd

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// maxReasons bounds the memory for backends whose every message is different.
const maxReasons = 10

// A summary sums up a queue's data with one mark. Its JSON is documented, and must stay compatible.
type summary struct {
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

// summarize returns a summary for each mark that has data in the queue.
func summarize(ctx context.Context, q queue, problem func(error)) (summaries []*summary) {
	for e := range q.chosen(ctx, q.walk(), problem) {
		i := slices.IndexFunc(summaries, func(s *summary) bool { return s.Mark == e.Mark })
		if i < 0 {
			i, summaries = len(summaries), append(summaries, newSummary(q, e))
		}
		labels, err := e.Labels()
		if err != nil {
			problem(err)
		}
		summaries[i].add(e, labels[spool.ReasonLabel])
	}
	for _, s := range summaries {
		slices.SortStableFunc(s.Reasons, func(a, b reason) int { return cmp.Compare(b.Items, a.Items) })
	}
	return summaries
}

func newSummary(q queue, first *spool.Entry) *summary {
	s := &summary{
		Signal: q.signal.Name, State: "waiting", Tenant: q.tenant, Mark: first.Mark, Directory: q.path(),
		Oldest: first.Born.UTC(), Newest: first.Born.UTC(), noun: q.signal.Noun,
	}
	if q.rejected {
		s.State = "rejected"
	}
	return s
}

func (s *summary) add(e *spool.Entry, why string) {
	items := int64(itemsOf(e))
	s.Batches, s.Items, s.Bytes = s.Batches+1, s.Items+items, s.Bytes+int64(e.Size)
	if born := e.Born.UTC(); born.Before(s.Oldest) {
		s.Oldest = born
	} else if born.After(s.Newest) {
		s.Newest = born
	}
	if why == "" {
		return
	}
	i := slices.IndexFunc(s.Reasons, func(r reason) bool { return r.Text == why })
	switch {
	case i >= 0:
		s.Reasons[i].Items += items
	case len(s.Reasons) < maxReasons:
		s.Reasons = append(s.Reasons, reason{why, items})
	case len(s.Reasons) == maxReasons:
		s.Reasons = append(s.Reasons, reason{"other reasons", items})
	default:
		s.Reasons[maxReasons].Items += items
	}
}

func totalItems(summaries []*summary) (items int64) {
	for _, s := range summaries {
		items += s.Items
	}
	return items
}
