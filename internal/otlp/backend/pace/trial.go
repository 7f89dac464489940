package pace

import (
	"time"
)

const (
	// A trial begins once congestion has lasted for settleTime, so that the average
	// has caught up. It ends after trialTime, or half of that and trialSamples.
	settleTime   = 1500 * time.Millisecond
	trialSamples = 6
	trialTime    = 2 * time.Second
	// Trials are spaced by firstSpacing, and twice as far after each that finds
	// nothing, up to lastSpacing.
	firstSpacing, lastSpacing = 10 * time.Second, 80 * time.Second
	// A lower bound on requests is kept for firstSpacing too, and twice as long
	// each time that it is found again. After that it doubles every liftStep.
	liftStep = 5 * time.Second
)

// A sample is one request's latency, the requests in flight when it started, and
// the bytes that were served while it lasted.
type sample struct{ requests, bytes, seconds float64 }

// rate is the throughput in bytes a second.
func (s sample) rate() float64 { return s.bytes / s.seconds }

// toward moves s by that share of the way to other.
func (s sample) toward(other sample, share float64) sample {
	mix := func(a, b float64) float64 { return a + (b-a)*share }
	return sample{mix(s.requests, other.requests), mix(s.bytes, other.bytes), mix(s.seconds, other.seconds)}
}

// trials finds out why latency is high, by halving the load now and then.
//
// If throughput rises, the backend suffers from that many requests, so fewer are
// sent. If latency stays, the load is not its
// cause, so the window need not shrink for it.
type trials struct {
	current *trial
	next    time.Time
	spacing time.Duration
	// calmUntil is the latest time without congestion.
	calmUntil time.Time

	// maxRequests, if it is not zero, holds from cappedAt until liftAt, while the
	// throughput stays over rateToBeat.
	maxRequests      int
	cappedAt, liftAt time.Time
	rateToBeat       float64
	hold             time.Duration
}

type trial struct {
	began  time.Time
	before sample
	// window is the controller's when the trial began.
	window int
	// allowed is what may be in flight during the trial.
	allowed load

	samples int
	mean    sample
}

// A finding is a latency that the load does not cause, and the window from before
// it was blamed on the load.
type finding struct {
	base   time.Duration
	window int
}

// bound lowers the controller's limits to what the trials allow.
func (t *trials) bound(slots, window int, now time.Time) (int, int) {
	if doublings := max(now.Sub(t.liftAt)+liftStep, 0) / liftStep; t.maxRequests > 0 && doublings < 8 {
		slots = min(slots, t.maxRequests<<doublings)
	}
	if t.current != nil {
		return min(slots, t.current.allowed.requests), min(window, t.current.allowed.bytes)
	}
	return slots, window
}

func (t *trials) abort() { t.current, t.calmUntil = nil, time.Time{} }

// observe takes the sample of a request that began at started. Congested says
// that the pace is the limit, and that latency is well over the base.
func (t *trials) observe(s, recent sample, started time.Time, congested bool, window int, now time.Time) (finding, bool) {
	tr := t.current
	switch {
	case tr == nil:
		if recent.rate() < t.rateToBeat && now.Sub(t.cappedAt) > settleTime && now.Before(t.liftAt) {
			t.maxRequests, t.hold, t.rateToBeat = 0, 0, 0 // the trial misled
		}
		if !congested || t.calmUntil.IsZero() {
			t.calmUntil = now
		}
		jumped := s.seconds > 2*recent.seconds && s.seconds > settleTime.Seconds()
		if congested && !now.Before(t.next) && (jumped || now.Sub(t.calmUntil) >= settleTime) {
			t.begin(s, recent, window, now)
		}
	case !started.Before(tr.began):
		tr.samples++
		tr.mean = tr.mean.toward(s, 1/float64(tr.samples))
		if lasted := now.Sub(tr.began); lasted >= trialTime || tr.samples >= trialSamples && lasted >= trialTime/2 {
			return t.end(now)
		}
	}
	return finding{}, false
}

func (t *trials) begin(s, before sample, window int, now time.Time) {
	// The average lags behind a latency that has just risen.
	if s.seconds > 2*before.seconds {
		before = s
	}
	allowed := load{requests: (int(s.requests) + 1) / 2, bytes: max(min(window, int(before.bytes))/2, minWindow)}
	t.current = &trial{began: now, before: before, window: window, allowed: allowed}
}

func (t *trials) end(now time.Time) (finding, bool) {
	tr := t.current
	t.current = nil
	t.spacing = min(max(2*t.spacing, firstSpacing), lastSpacing)
	t.next = now.Add(t.spacing)
	if now.Before(t.liftAt) {
		t.next = t.liftAt.Add(trialTime)
	}
	switch {
	case tr.mean.bytes > 0.75*tr.before.bytes && tr.mean.requests > 0.75*tr.before.requests: // the load was not lowered
	case tr.mean.rate() >= 1.05*tr.before.rate() && tr.mean.requests < 0.9*tr.before.requests:
		t.hold = min(max(2*t.hold, firstSpacing), lastSpacing)
		t.maxRequests, t.cappedAt, t.liftAt, t.rateToBeat = tr.allowed.requests, now, now.Add(t.hold), 0.9*tr.before.rate()
		t.next, t.spacing = t.liftAt.Add(trialTime), 0
		if t.maxRequests > 1 {
			t.next = now // fewer still may do
		}
	case tr.mean.seconds >= 0.85*tr.before.seconds:
		t.hold, t.spacing = 0, 0
		return finding{base: time.Duration(tr.mean.seconds * float64(time.Second)), window: tr.window}, true
	}
	return finding{}, false
}
