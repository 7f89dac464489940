package observe

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/telemetry"
)

// firstRetryWithin is how long a single failure goes unreported, in case the
// retry succeeds. It is the official exporters' timeout.
const firstRetryWithin = 10 * time.Second

// A Condition is what the reports say of an exporter.
type Condition struct {
	// Failing holds since Since, after that many Failures, of which Cause is the latest.
	Failing  bool
	Since    time.Time
	Failures int
	Cause    error
	// RefusesAll says that the backend has refused a canary too.
	RefusesAll bool
	Queued     int64
	Stopped    bool
}

// extent returns the middle of a report's sentence.
func (c Condition) extent() string {
	if c.RefusesAll {
		return "; the backend refuses everything, so the data is kept"
	}
	return ""
}

// A ForecastFunc returns the queue, what is likely to become of it, and whether a
// better forecast is worth waiting a moment for. It is called under the pipeline's lock.
type ForecastFunc func(now time.Time) (_ telemetry.Queue, _ telemetry.Forecast, premature bool)

// outages decides what is reported of outages, and when.
type outages struct {
	noun     string
	forecast ForecastFunc
	throttle *Throttle

	// since is the start of the outage that was reported, if it lasts, and lossAt
	// when that report said that loss would begin.
	since, lossAt time.Time
}

// due returns the report that is due, or else when one will be, or neither.
func (o *outages) due(c Condition, now time.Time) (next time.Time, report error) {
	latest := c.Since.Add(firstRetryWithin)
	switch reported := !o.since.IsZero(); {
	case reported && !c.Failing:
		lasted := c.Since.Sub(o.since).Round(time.Millisecond)
		o.since = time.Time{}
		return time.Time{}, fmt.Errorf("delivery resumed after %v, with %d %s queued", lasted, c.Queued, o.noun)
	case reported:
		return time.Time{}, o.review(c, now)
	case !c.Failing:
		return time.Time{}, nil
	case c.Failures < 2 && now.Before(latest):
		return latest, nil
	}
	queue, forecast, premature := o.forecast(now)
	if premature && now.Before(latest) {
		return latest, nil
	}
	if o.throttle.Allow(outageKind, now) == 0 {
		return o.throttle.Next(outageKind), nil
	}
	o.since, o.lossAt = c.Since, forecast.LossAt
	o.throttle.Allow(reviewKind, now)
	return time.Time{}, fmt.Errorf("delivery is failing: %w%s%s", c.Cause, c.extent(), o.describe(queue, forecast, now))
}

// review returns a report if less than half of the time that was announced is left,
// as when the program had only just started or its load has grown.
func (o *outages) review(c Condition, now time.Time) error {
	if o.throttle.Allow(reviewKind, now) == 0 {
		return nil
	}
	queue, forecast, _ := o.forecast(now)
	if left := forecast.LossAt.Sub(now); left <= 0 || !o.lossAt.IsZero() && left >= o.lossAt.Sub(now)/2 {
		return nil
	}
	o.lossAt = forecast.LossAt
	return fmt.Errorf("delivery is still failing: %w%s%s", c.Cause, c.extent(), o.describe(queue, forecast, now))
}

// describe returns the end of a report's sentence.
func (o *outages) describe(queue telemetry.Queue, forecast telemetry.Forecast, now time.Time) string {
	if queue.Capacity == 0 {
		return ""
	}
	place, verb := "queue", "drop"
	if queue.OnDisk {
		place = "spool"
	}
	if queue.RefusesWhenFull && forecast.LossBy == telemetry.LimitSize {
		verb = "refuse"
	}
	fill := fmt.Sprintf("; the %s is %d%% full", place, min(100*queue.Bytes/queue.Capacity, 100))
	switch left := forecast.LossAt.Sub(now).Round(time.Second); {
	case forecast.LossAt.IsZero():
		return fill
	case !forecast.LossAt.After(now):
		return fmt.Sprintf("%s, and has begun to %s %s for its %s limit", fill, verb, o.noun, forecast.LossBy)
	default:
		return fmt.Sprintf("%s, and will reach its %s limit and begin to %s %s in about %v", fill, forecast.LossBy, verb, o.noun, left)
	}
}
