package view

import (
	"fmt"

	"github.com/holdfast/holdfast/telemetry"
)

// maxIntervals bounds what a reporter can make the page draw.
const maxIntervals = 720

// history is a telemetry.History with a list for each series, which is a
// fraction of the size in JSON.
type history struct {
	Start     millis  `json:"start_ms"`
	Step      millis  `json:"step_ms"`
	Taken     []int64 `json:"taken"`
	Delivered []int64 `json:"delivered"`
	Lost      []int64 `json:"lost"`
	Queued    []int64 `json:"queued"`
	// Summary stands for the chart where that cannot be seen.
	Summary string `json:"summary"`
}

func newHistory(from telemetry.History, now millis) *history {
	if len(from.Intervals) == 0 || from.Step <= 0 {
		return nil
	}
	skipped, step := max(len(from.Intervals)-maxIntervals, 0), length(from.Step)
	h := &history{Start: instant(from.Start) + millis(skipped)*step, Step: step}
	var all telemetry.Interval
	for _, in := range from.Intervals[skipped:] {
		h.Taken, h.Delivered = append(h.Taken, in.Taken), append(h.Delivered, in.Delivered)
		h.Lost, h.Queued = append(h.Lost, in.Lost), append(h.Queued, in.Queued)
		all.Taken += in.Taken
		all.Delivered += in.Delivered
		all.Lost += in.Lost
		all.Queued = max(all.Queued, in.Queued)
	}
	h.Summary = fmt.Sprintf("In the last %v: %s in, %s delivered, %s lost; at most %s queued",
		now-h.Start, plural(all.Taken, "item"), number(all.Delivered), number(all.Lost), number(all.Queued))
	return h
}
