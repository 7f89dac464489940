package forecast_test

import (
	"math"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/ledger/forecast"
	"github.com/holdfast/holdfast/telemetry"
)

const itemBytes = 100

// A queue is a model of an exporter that takes a batch each second, and delivers
// its oldest items first.
type queue struct {
	*forecast.Forecaster
	now      time.Time
	sample   forecast.Sample
	takenAt  []time.Time // one for each queued item
	capacity int64
	maxAge   time.Duration
}

func newQueue(capacityItems int64, maxAge time.Duration) *queue {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	return &queue{Forecaster: forecast.New(false, now), now: now, capacity: capacityItems * itemBytes, maxAge: maxAge}
}

// run takes in items a second, and delivers up to out. With none out, the backend is failing.
func (q *queue) run(d time.Duration, in, out int) {
	for range d / time.Second {
		q.now = q.now.Add(time.Second)
		for range in {
			q.takenAt = append(q.takenAt, q.now)
		}
		sent := min(out, len(q.takenAt))
		q.takenAt = q.takenAt[sent:]
		s := &q.sample
		s.Taken, s.TakenBytes, s.Answered = s.Taken+int64(in), s.TakenBytes+int64(in*itemBytes), s.Answered+int64(sent)
		s.Queued, s.Oldest, s.Failing = int64(len(q.takenAt)), time.Time{}, out == 0
		if s.Queued > 0 {
			s.Oldest = q.takenAt[0]
		}
		q.Observe(*s, q.now)
	}
}

func (q *queue) forecast() telemetry.Forecast {
	return q.Forecast(forecast.Limits{FreeBytes: q.capacity - q.sample.Queued*itemBytes, CostPerByte: 1, MaxAge: q.maxAge}, q.now)
}

// wantIn checks that a time is the given distance ahead within 5%, or zero if that is.
func (q *queue) wantIn(t *testing.T, name string, got time.Time, want time.Duration) {
	t.Helper()
	if want == 0 && got.IsZero() {
		return
	}
	if left := got.Sub(q.now); math.Abs(left.Seconds()-want.Seconds()) > 0.05*want.Abs().Seconds() {
		t.Errorf("%s is in %v, want %v", name, left, want)
	}
}

func TestSteadyRatesGiveTheArithmeticAnswer(t *testing.T) {
	// Each case starts with an outage of 100 s at 10 items a second, which leaves 1,000 items.
	for _, c := range []struct {
		name            string
		capacity        int64
		maxAge          time.Duration
		out             int // for the 20 s that follow
		trend           telemetry.Trend
		emptyIn, lossIn time.Duration
		by              telemetry.Limit
	}{
		{"an outage fills the queue", 3000, time.Hour, 0, telemetry.TrendNotShrinking, 0, 180 * time.Second, telemetry.LimitSize},
		{"an outage outlasts the oldest item", 1e6, 5 * time.Minute, 0, telemetry.TrendNotShrinking, 0, 180 * time.Second, telemetry.LimitAge},
		{"the backend takes twice the load", 3000, time.Hour, 20, telemetry.TrendShrinking, 80 * time.Second, 0, ""},
		{"the backend takes just the load", 3000, time.Hour, 10, telemetry.TrendNotShrinking, 0, 0, ""},
		{"the backend takes half the load", 3000, time.Hour, 5, telemetry.TrendNotShrinking, 0, 380 * time.Second, telemetry.LimitSize},
		{"no limit is near", 1e9, 365 * 24 * time.Hour, 0, telemetry.TrendNotShrinking, 0, 0, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			q := newQueue(c.capacity, c.maxAge)
			q.run(100*time.Second, 10, 0)
			q.run(20*time.Second, 10, c.out)
			got := q.forecast()
			if got.Trend != c.trend || got.LossBy != c.by {
				t.Errorf("got %+v, want the trend %q and the limit %q", got, c.trend, c.by)
			}
			q.wantIn(t, "the end of the backlog", got.EmptyAt, c.emptyIn)
			q.wantIn(t, "the first loss", got.LossAt, c.lossIn)
		})
	}
}

func TestNothingIsForetoldWithoutABacklog(t *testing.T) {
	q := newQueue(3000, time.Hour)
	q.run(time.Minute, 10, 0)
	q.run(time.Minute, 10, 100)
	if got := q.forecast(); got != (telemetry.Forecast{}) {
		t.Errorf("got %+v, want nothing", got)
	}
}

func TestARecoveryHasNoTrendAtFirst(t *testing.T) {
	q := newQueue(3000, time.Hour)
	q.run(time.Minute, 10, 0)
	q.run(time.Second, 10, 20)
	if got := q.forecast(); got.Trend != telemetry.TrendUnknown || !got.EmptyAt.IsZero() {
		t.Errorf("got %+v, want an unknown trend", got)
	}
}

func TestLossIsDatedFromItsStartWhileItGoesOn(t *testing.T) {
	q := newQueue(3000, time.Hour)
	q.run(time.Minute, 10, 0)
	for range 20 {
		q.Overflowed(telemetry.LimitSize, q.now)
		q.run(time.Second, 10, 0)
	}
	q.wantIn(t, "the first loss", q.forecast().LossAt, -20*time.Second)

	q.run(20*time.Second, 10, 0)
	q.wantIn(t, "the next loss", q.forecast().LossAt, 200*time.Second)
}

func TestWhenInputStopsOnlyAgeIsLeft(t *testing.T) {
	q := newQueue(3000, time.Hour)
	q.run(time.Minute, 10, 0)
	q.run(9*time.Minute, 0, 0)
	got := q.forecast()
	if got.InPerSecond != 0 || got.LossBy != telemetry.LimitAge {
		t.Errorf("got %+v, want no input, and loss by age", got)
	}
	q.wantIn(t, "the first loss", got.LossAt, 50*time.Minute)
}

func TestOneRequestBetweenPausesIsNoOutage(t *testing.T) {
	q := newQueue(3000, time.Hour)
	q.run(100*time.Second, 10, 0)
	for range 20 {
		q.run(time.Second, 10, 20)
		q.sample.Failing, q.sample.HintEnds = true, q.now.Add(time.Second)
		q.Observe(q.sample, q.now)
	}
	if got := q.forecast(); got.Trend != telemetry.TrendShrinking {
		t.Errorf("got %+v, want a backlog that shrinks", got)
	}
}
