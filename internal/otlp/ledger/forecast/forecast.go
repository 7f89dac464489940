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
	// Failures are part of the pace at which a backlog drains, as under a rate limit,
	// until they have outlasted the backend's Retry-After by longestPause.
	longestPause = 10 * time.Second
	// Losses for a limit are over when none has come for this long, nor with the
	// last two batches.
	overflowQuiet = 10 * time.Second
	// settleTime is how long a backlog must have been draining to show a trend.
	settleTime = 2 * time.Second

	inWindow, outWindow = 5 * time.Minute, 2 * time.Minute
	// slowStart is the part of a recovery that is left out, since the pace starts low.
	slowStart = 5 * time.Second
	// quotaMemory is how long after a Retry-After the backend is taken to have a quota.
	quotaMemory = 30 * time.Second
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

	// Queued is the items that wait, and Bytes what they take of the limit.
	Queued, Bytes int64
	// Oldest is when the oldest queued item was taken.
	Oldest  time.Time
	Failing bool
	// HintEnds is the end of the latest pause that the backend asked for.
	HintEnds time.Time
	Latency  time.Duration
	// ReplayRate, if it is not zero, is the items a second to which the exporter itself
	// holds the backlog. Fresh data goes on top of that.
	ReplayRate float64
}

// Limits are what the queue can bear.
type Limits struct {
	// FreeBytes is the room that is left, and CostPerByte how much of it a byte
	// takes once it is stored, or zero if that is not known yet.
	FreeBytes   int64
	CostPerByte float64
	// Slack is how far the bytes in use may rise for a while, though the backlog shrinks.
	Slack  int64
	MaxAge time.Duration
}

// A Forecaster follows one exporter.
type Forecaster struct {
	// attemptsLimited says that items may be given up before any limit is reached.
	attemptsLimited bool

	sample           Sample
	in, inBytes, out meter
	// oldest measures how fast the time of the oldest item moves on.
	oldest meter
	// bytesBefore is those in use when out was restarted.
	bytesBefore int64

	backlog bool
	// resumesAt is when the latest run of failures began or, if the backend then
	// asked for a pause, when that ends. askedUntil is the latest of the second kind.
	resumesAt, askedUntil time.Time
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
	resumed, hadBacklog, answered := f.inOutage(now) && !s.Failing, f.backlog, s.Answered > f.sample.Answered
	if s.Failing && !f.sample.Failing {
		f.resumesAt = now
		if s.HintEnds.After(now) {
			f.resumesAt, f.askedUntil = s.HintEnds, s.HintEnds
		}
	}
	f.sample = s
	f.backlog = s.Queued > 0 && !s.Oldest.IsZero() &&
		(s.Failing || f.overflowing(now) || now.Sub(s.Oldest) > max(backlogAge, backlogLatencies*s.Latency))
	f.in.set(s.Taken, now)
	f.inBytes.set(s.TakenBytes, now)
	switch {
	case !f.backlog:
		f.draining = false
	case resumed || !hadBacklog: // only a backlog shows how much the backend can take
		// The request that ends an outage counts, since a rate limit may pass only one at a time.
		f.draining, f.askedUntil, f.bytesBefore = resumed && answered, time.Time{}, s.Bytes
		f.out.restart(s.Answered, now)
		f.oldest.restart(s.Oldest.UnixNano(), now)
	default:
		f.draining = f.out.set(s.Answered, now) && !s.Failing || f.draining
		f.oldest.set(s.Oldest.UnixNano(), now)
	}
}

// Overflowed notes that data was dropped or refused for a limit.
func (f *Forecaster) Overflowed(by telemetry.Limit, now time.Time) {
	if by != f.overflow.by || !f.overflowing(now) {
		f.overflow.first = now
	}
	f.overflow.by, f.overflow.last = by, now
}

func (f *Forecaster) overflowing(now time.Time) bool {
	return now.Sub(f.overflow.last) < max(overflowQuiet, 2*f.in.latestGap())
}

func (f *Forecaster) inOutage(now time.Time) bool {
	return f.sample.Failing && (!f.draining || now.Sub(f.resumesAt) >= longestPause)
}

// Forecast returns what will become of the backlog.
func (f *Forecaster) Forecast(limits Limits, now time.Time) telemetry.Forecast {
	if !f.backlog {
		return telemetry.Forecast{}
	}
	in, out, aging := f.in.rate(inWindow, now), 0.0, 1.0
	replayed := !f.inOutage(now) && f.sample.ReplayRate > 0
	if replayed {
		out, aging = f.sample.ReplayRate+in, 0
	} else if !f.inOutage(now) {
		out = f.drainRate(&f.out, now)
		if elapsed := now.Sub(f.out.origin.at); !f.overflowing(now) && (elapsed < settleTime || out == 0 && elapsed < longestPause) {
			return telemetry.Forecast{Trend: telemetry.TrendUnknown, InPerSecond: in}
		}
		// Fresh data may overtake the backlog, so its aging is measured and not derived.
		if aging -= f.drainRate(&f.oldest, now) / float64(time.Second); aging < margin-1 {
			aging = 0
		}
	}
	forecast := telemetry.Forecast{Trend: telemetry.TrendNotShrinking, InPerSecond: in, OutPerSecond: out, ReplayLimited: replayed}
	var filling float64
	if in > out*margin {
		filling = (1 - out/in) * f.inBytes.rate(inWindow, now) * limits.CostPerByte
	} else if emptyAt := after(now, float64(f.sample.Queued), out-in); out > in*margin && !emptyAt.IsZero() {
		forecast.Trend, forecast.EmptyAt, filling = telemetry.TrendShrinking, emptyAt, f.growth(limits, now)
	}
	if at, by := f.loss(limits, filling, aging, now); forecast.EmptyAt.IsZero() || at.Before(forecast.EmptyAt) {
		forecast.LossAt, forecast.LossBy = at, by
	}
	return forecast
}

// Premature reports whether a forecast would soon be much better: when the first
// batches are compressed, or when a new exporter has seen a second of input.
func (f *Forecaster) Premature(limits Limits, now time.Time) bool {
	return f.sample.TakenBytes > 0 && limits.CostPerByte == 0 || now.Sub(f.in.origin.at) < firstRateAfter
}

// drainRate returns the rate of a meter that was restarted when draining began.
func (f *Forecaster) drainRate(m *meter, now time.Time) float64 {
	// A quota lets data through in bursts, and each pays for the pause that follows.
	if now.Sub(f.askedUntil) < quotaMemory {
		return m.average(now.Add(max(f.askedUntil.Sub(now), 0)))
	}
	elapsed := now.Sub(m.origin.at)
	return m.rate(min(elapsed-min(elapsed/2, slowStart), outWindow), now)
}

// growth returns how fast the bytes in use have grown while the items became fewer, as
// they do if new items are larger, or if a spool cannot free their space. It is zero if
// that is within the slack, and there is room for it.
func (f *Forecaster) growth(limits Limits, now time.Time) float64 {
	grown := max(f.sample.Bytes-f.bytesBefore, 0)
	if grown <= limits.Slack && limits.Slack <= limits.FreeBytes {
		return 0
	}
	return float64(grown) / max(now.Sub(f.out.origin.at), settleTime).Seconds()
}

// loss returns when a limit is reached. filling is the bytes that the queue grows by each
// second, and aging the seconds by which the oldest item's age does.
func (f *Forecaster) loss(limits Limits, filling, aging float64, now time.Time) (time.Time, telemetry.Limit) {
	if f.overflowing(now) {
		return f.overflow.first, f.overflow.by
	}
	full := after(now, float64(limits.FreeBytes), filling)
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
