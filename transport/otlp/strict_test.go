package otlp_test

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

func startStrictly(r *rig, m *model) {
	m.serve(r)
	r.start(otlp.WithStrictRetries(), otlp.WithoutGaps(), otlp.WithoutSuccessSpans())
}

func TestStrictRetriesRememberALimitOnSize(t *testing.T) {
	everywhere(t, func(r *rig) {
		m := &model{status: 413, maxItems: 20}
		startStrictly(r, m)
		m.steadily(r, 100, time.Second, 30*time.Second)
		m.wantGoodData(r, 0)
		m.wantAtMost(r, "refusals", &m.refusals, 10)
		r.wantReports("the backend refuses large requests", 1)
	})
}

func TestStrictRetriesSpendOneRequestOnEachItemThatIsTooLarge(t *testing.T) {
	everywhere(t, func(r *rig) {
		m := &model{status: 413, maxBytes: 2000}
		startStrictly(r, m)
		r.padding = strings.Repeat("x", 2100)
		check.ErrorIs(r, r.export(64), otlp.ErrRejected)
		r.wantStats(otlp.Stats{Rejected: 64})
		m.wantAtMost(r, "requests", &m.requests, 64+6)
	})
}

func TestStrictRetriesSendWhatFollowsAnItemThatIsTooLargeInFewRequests(t *testing.T) {
	everywhere(t, func(r *rig) {
		m := &model{status: 413, bad: below(1), latency: time.Second}
		startStrictly(r, m)
		m.export(r, 256)
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Delivered: 255, Rejected: 1})
		m.wantAtMost(r, "requests", &m.requests, 20)
	})
}

func TestStrictRetriesRejectOnlyTheBadBatchOfASharedRequest(t *testing.T) {
	everywhere(t, func(r *rig) {
		m := &model{status: 400, down: true, bad: func(id int) bool { return id == 100 }}
		startStrictly(r, m)
		for range 120 {
			m.export(r, 2)
		}
		m.change(func() { m.down = false })
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Delivered: 238, Rejected: 2})
	})
}
