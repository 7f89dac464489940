// Package forecast tells what will become of a backlog if the program and the
// backend go on as they have lately. It has no clock and no lock.
package forecast

import (
	"time"

	"github.com/holdfast/holdfast/telemetry"
)

const (
	// While delivery works, there is a backlog once an item has waited this long,
	// and for this many answers.
	backlogAge, backlogLatencies = 5 * time.Second, 3
	// Failures for less than longestPause, as from a rate limit, are part of the
	// pace at which a backlog drains.
	longestPause = 10 * time.Second
	// settleTime is how long a backlog must have been draining to show a trend.
	settleTime = 2 * time.Second

	inWindow, outWindow = 5 * time.Minute, 30 * time.Second
	// Rates within this factor of each other count as equal.
	margin = 1.05
	// Nothing is foretold beyond horizon.
	horizon = 30 * 24 * time.Hour
)

// A Sample is an exporter's state at one moment.
type Sample struct {
	// These are totals. TakenBytes is before compression, and leaves out what counts
	// toward no limit. Answered is the items that were delivered or rejected.
	Taken, TakenBytes, Answered int64

	Queued int64
	// Oldest is when the oldest queued item was taken.
	Oldest  time.Time
	Failing bool
	Latency time.Duration
}

// Limits are what the queue can bear.
type Limits struct {
	// FreeBytes is the room that is left, and CostPerByte how much of it a byte
	// takes once it is stored, or zero if that is not known yet.
	FreeBytes   int64
	CostPerByte float64
	MaxAge      time.Duration
}

// A Forecaster follows one exporter.
type Forecaster struct {
	// attemptsLimited says that items may be given up before any limit is reached.
	attemptsLimited bool

	sample           Sample
	in, inBytes, out meter
	// oldest measures how fast the time of the oldest item moves on.
	oldest meter

	backlog      bool
	failingSince time.Time
	// draining says that the backend has taken some of the backlog since its outage.
	draining bool
	overflow overflow
}

// An overflow is the losses that one of the limits has caused.
type overflow struct {
	by          telemetry.Limit
	first, last time.Time
}

// New returns a forecaster for an exporter that starts now.
func New(attemptsLimited bool, now time.Time) *Forecaster {
	f := &Forecaster{attemptsLimited: attemptsLimited}
	f.in.restart(0, now)
	f.inBytes.restart(0, now)
	return f
}

// Observe notes the exporter's state. Call it after every change, and before Forecast.
func (f *Forecaster) Observe(s Sample, now time.Time) {
	resumed, hadBacklog := f.inOutage(now) && !s.Failing, f.backlog
	if s.Failing && !f.sample.Failing {
		f.failingSince = now
	}
	f.sample = s
	f.backlog = s.Queued > 0 && !s.Oldest.IsZero() && (s.Failing || now.Sub(s.Oldest) > max(backlogAge, backlogLatencies*s.Latency))
	f.in.set(s.Taken, now)
	f.inBytes.set(s.TakenBytes, now)
	switch {
	case !f.backlog:
		f.draining = false
	case resumed || !hadBacklog: // what the backend took before says little of what it can take
		f.draining = false
		f.out.restart(s.Answered, now)
		f.oldest.restart(s.Oldest.UnixNano(), now)
	default:
		f.draining = f.out.set(s.Answered, now) && !s.Failing || f.draining
		f.oldest.set(s.Oldest.UnixNano(), now)
	}
}

// Overflowed notes that data was dropped or refused for a limit.
func (f *Forecaster) Overflowed(by telemetry.Limit, now time.Time) {
	if !f.overflowing(now) {
		f.overflow.first = now
	}
	f.overflow.by, f.overflow.last = by, now
}

// overflowing reports whether the losses go on, as they do for the rest of an outage.
func (f *Forecaster) overflowing(now time.Time) bool {
	last := f.overflow.last
	return now.Sub(last) < longestPause || f.sample.Failing && !last.Before(f.failingSince)
}

func (f *Forecaster) inOutage(now time.Time) bool {
	return f.sample.Failing && (!f.draining || now.Sub(f.failingSince) >= longestPause)
}

// Forecast returns what will become of the backlog.
func (f *Forecaster) Forecast(limits Limits, now time.Time) telemetry.Forecast {
	if !f.backlog || f.inOutage(now) {
		return f.IfOutageLasts(limits, now)
	}
	// The first half of a recovery is left out, since the pace starts low.
	elapsed := now.Sub(f.out.origin.at)
	window := min(elapsed/2, outWindow)
	in, out := f.in.rate(inWindow, now), f.out.rate(window, now)
	forecast := telemetry.Forecast{Trend: telemetry.TrendNotShrinking, InPerSecond: in, OutPerSecond: out}
	switch {
	case elapsed < settleTime || out == 0 && elapsed < outWindow:
		return telemetry.Forecast{Trend: telemetry.TrendUnknown, InPerSecond: in}
	case out > in*margin:
		if at := after(now, float64(f.sample.Queued), out-in); !at.IsZero() {
			forecast.Trend, forecast.EmptyAt = telemetry.TrendShrinking, at
		}
	}
	var keptShare float64
	if in > out*margin {
		keptShare = 1 - out/in
	}
	// Fresh data may overtake the backlog, so its aging is measured and not derived.
	aging := 1 - f.oldest.rate(window, now)/float64(time.Second)
	if aging < margin-1 {
		aging = 0
	}
	forecast.LossAt, forecast.LossBy = f.loss(limits, keptShare, aging, now)
	if !forecast.EmptyAt.IsZero() && forecast.LossAt.After(forecast.EmptyAt) {
		forecast.LossAt, forecast.LossBy = time.Time{}, ""
	}
	return forecast
}

// IfOutageLasts is Forecast for a backend that takes nothing from now on.
func (f *Forecaster) IfOutageLasts(limits Limits, now time.Time) telemetry.Forecast {
	if !f.backlog {
		return telemetry.Forecast{}
	}
	forecast := telemetry.Forecast{Trend: telemetry.TrendNotShrinking, InPerSecond: f.in.rate(inWindow, now)}
	forecast.LossAt, forecast.LossBy = f.loss(limits, 1, 1, now)
	return forecast
}

// loss returns when a limit is reached, if that share of new data stays in the queue
// and the oldest item's age grows by that much each second.
func (f *Forecaster) loss(limits Limits, keptShare, aging float64, now time.Time) (time.Time, telemetry.Limit) {
	if f.overflowing(now) {
		return f.overflow.first, f.overflow.by
	}
	full := after(now, float64(limits.FreeBytes), keptShare*f.inBytes.rate(inWindow, now)*limits.CostPerByte)
	tooOld := after(now, (limits.MaxAge - now.Sub(f.sample.Oldest)).Seconds(), aging)
	switch {
	case f.attemptsLimited, full.IsZero() && tooOld.IsZero():
		return time.Time{}, ""
	case tooOld.IsZero() || !full.IsZero() && full.Before(tooOld):
		return full, telemetry.LimitSize
	}
	return tooOld, telemetry.LimitAge
}

// after returns when amount is used up at a rate per second, or zero if that is
// beyond the horizon.
func after(now time.Time, amount, rate float64) time.Time {
	if amount = max(amount, 0); amount >= rate*horizon.Seconds() {
		return time.Time{}
	}
	return now.Add(time.Duration(amount / rate * float64(time.Second)))
}
