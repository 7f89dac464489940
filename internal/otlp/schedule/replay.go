package schedule

import "time"

// slowestReplay is the rate, in spans a second, below which no backlog is held.
const slowestReplay = 1000

// A replay holds a backlog of traces to a multiple of the rate at which it came, because
// trace backends discard a flood under a status of success. Each batch takes its share of
// the time that passed between it and the one before.
type replay struct {
	speed float64 // no limit if zero or less
	// born is when the latest replayed batch was exported, and until is when its share of
	// time ends. Once that is a second ahead, resume is set to it, and the backlog waits.
	born, until, resume time.Time
	// items and seconds are what has been replayed without a break, and in what time.
	items, seconds float64
}

func (r *replay) waits(now time.Time) bool { return now.Before(r.resume) }

func (r *replay) add(b *Batch, now time.Time) {
	if r.speed <= 0 || b.attempts > 0 {
		return
	}
	if now.Sub(r.until) > freshFor {
		r.items, r.seconds = 0, 0
	}
	if now.After(r.until) {
		r.until = now
	}
	seconds := min(max(b.Born.Sub(r.born).Seconds(), 0)/r.speed, float64(b.Items)/slowestReplay)
	r.items, r.seconds = r.items+float64(b.Items), r.seconds+seconds
	r.born, r.until = b.Born, r.until.Add(time.Duration(seconds*float64(time.Second)))
	if r.until.Sub(now) >= time.Second {
		r.resume = r.until
	}
}

func (r *replay) rate() float64 { return r.items / r.seconds }
