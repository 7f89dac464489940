package view

import (
	"fmt"
	"math"
	"strings"

	"github.com/holdfast/holdfast/telemetry"
)

type queue struct {
	Bytes           int64  `json:"bytes"`
	Capacity        int64  `json:"capacity_bytes"`
	OnDisk          bool   `json:"on_disk"`
	RefusesWhenFull bool   `json:"refuses_when_full"`
	Oldest          millis `json:"oldest_ms,omitzero"`
	Summary         string `json:"summary"`
}

func newQueue(from telemetry.Queue) *queue {
	if from.Capacity <= 0 {
		return nil
	}
	q := &queue{Bytes: from.Bytes, Capacity: from.Capacity, OnDisk: from.OnDisk, RefusesWhenFull: from.RefusesWhenFull, Oldest: instant(from.Oldest)}
	place := "in memory"
	if q.OnDisk {
		place = "on disk"
	}
	percent := min(100*float64(q.Bytes)/float64(q.Capacity), 100)
	q.Summary = fmt.Sprintf("Queue %.0f%% full: %s of %s %s", percent, byteSize(q.Bytes), byteSize(q.Capacity), place)
	return q
}

type forecast struct {
	Trend   telemetry.Trend `json:"trend"`
	In      float64         `json:"in_per_second"`
	Out     float64         `json:"out_per_second"`
	EmptyAt millis          `json:"empty_at_ms,omitzero"`
	LossAt  millis          `json:"loss_at_ms,omitzero"`
	LossBy  telemetry.Limit `json:"loss_by,omitzero"`
	Summary string          `json:"summary"`

	// loss and course are the two sentences of Summary. Either may be empty.
	loss, course string
}

// growing is the factor by which the input must exceed the output for a backlog to be
// called so, since both are estimates.
const growing = 1.05

func newForecast(from telemetry.Forecast) *forecast {
	if from == (telemetry.Forecast{}) {
		return nil
	}
	return &forecast{
		Trend: telemetry.Trend(clean(string(from.Trend))), In: finite(from.InPerSecond), Out: finite(from.OutPerSecond),
		EmptyAt: instant(from.EmptyAt), LossAt: instant(from.LossAt), LossBy: telemetry.Limit(clean(string(from.LossBy))),
	}
}

// draining reports that the backend has lately taken some of the backlog. f may be nil.
func (f *forecast) draining() bool {
	return f != nil && (f.Out > 0 || f.Trend == telemetry.TrendUnknown)
}

// describe needs the state, queue and losses of s.
func (f *forecast) describe(s *status, now millis) {
	f.loss = f.describeLoss(s, now)
	if !s.down() || f.Out > 0 { // in an outage it goes without saying
		f.course = f.describeCourse(s, now)
	}
	f.Summary = strings.TrimSpace(f.course + " " + f.loss)
}

// finite returns zero for the numbers that JSON cannot hold.
func finite(n float64) float64 {
	if math.IsNaN(n) || math.IsInf(n, 0) {
		return 0
	}
	return n
}

func (f *forecast) describeLoss(s *status, now millis) string {
	begun, in := f.LossAt <= now, roughly(f.LossAt-now)
	refuses := s.Queue != nil && s.Queue.RefusesWhenFull
	switch {
	case f.LossAt == 0:
		return ""
	case s.rejecting() && !begun: // the queue's limits are far off, but loss is not
		return "Each try loses more data."
	case f.LossBy == telemetry.LimitAge && begun:
		return "The oldest data has reached the age limit and is being dropped."
	case f.LossBy == telemetry.LimitAge:
		return "Loss begins in " + in + ", at the age limit."
	case refuses && begun:
		return "The queue is full and new data is being refused."
	case refuses:
		return "New data will be refused in " + in + ", when the queue is full."
	case begun:
		return "The queue is full and its oldest data is being dropped."
	}
	return "Loss begins in " + in + ", when the queue is full."
}

func (f *forecast) describeCourse(s *status, now millis) string {
	backlog, rates := "backlog", fmt.Sprintf("%s items a second come in and %s go out.", rate(f.In), rate(f.Out))
	if s.deferred > 0 {
		backlog = "backlog, but for what is deferred,"
	}
	switch {
	case f.EmptyAt != 0 && s.down():
		return fmt.Sprintf("If the failures pass as before, the %s will be gone in %s.", backlog, roughly(f.EmptyAt-now))
	case f.EmptyAt != 0:
		return fmt.Sprintf("The %s will be gone in %s.", backlog, roughly(f.EmptyAt-now))
	case f.Trend == telemetry.TrendNotShrinking && f.In > growing*f.Out:
		return "The backlog is growing: " + rates
	case f.Trend == telemetry.TrendNotShrinking:
		return "The backlog is not shrinking: " + rates
	}
	return "There is a backlog, and it is too early to say for how long."
}
