package pace

import "time"

const (
	// A trial begins once congestion has lasted for trialTime, so that the average has
	// caught up, and takes as long again. The next waits for trialSpacing.
	trialTime, trialSpacing = 1500 * time.Millisecond, 15 * time.Second
	// margin is the share by which a measure must change for that to be more than noise.
	margin = 0.2
)

// A sample is one request's latency, the requests in flight, the bytes that were served
// while it lasted, and the window that those took up.
type sample struct{ seconds, requests, bytes, window float64 }

// rate is the throughput in bytes a second.
func (s sample) rate() float64 { return s.bytes / s.seconds }

// each is the time between answers.
func (s sample) each() float64 { return s.seconds / s.requests }

// toward moves s by that share of the way to other.
func (s sample) toward(other sample, share float64) sample {
	mix := func(a, b float64) float64 { return a + (b-a)*share }
	return sample{mix(s.seconds, other.seconds), mix(s.requests, other.requests), mix(s.bytes, other.bytes), mix(s.window, other.window)}
}

// trials finds out why latency is high, by sending half of the bytes now and then, in a third
// of the requests.
//
// If throughput rises, the backend suffers from that many requests, so fewer are
// sent. If latency stays, the load is not its cause, so the window need not shrink for it.
type trials struct {
	current *trial
	next    time.Time
	// before is the average from before the latest trial, with the controller's window then.
	before sample
	// maxRequests, if it is not zero, holds until liftAt. From then on it doubles, slowly
	// enough for a trial to find it again.
	maxRequests int
	liftAt      time.Time
}

type trial struct {
	began time.Time
	// allowed is what may be in flight during the trial.
	allowed load
	// during is the mean of that many samples.
	during  sample
	samples int
}

// bound lowers the controller's limits to what the trials allow.
func (t *trials) bound(slots, window int, now time.Time) (int, int) {
	if t.running() {
		return min(slots, t.current.allowed.requests), min(window, t.current.allowed.bytes)
	}
	most := t.maxRequests
	for at := t.liftAt; 0 < most && most < slots; at, most = at.Add(3*trialTime), 2*most {
		if now.Before(at) {
			return most, window
		}
	}
	return slots, window
}

func (t *trials) running() bool { return t.current != nil }

func (t *trials) abort() { t.current, t.before = nil, sample{} }

// observe takes the sample of a request that began at started. It returns a latency that
// the load has turned out not to cause, or zero.
func (t *trials) observe(s, recent sample, started time.Time, congested bool, window int, now time.Time) (base time.Duration) {
	switch tr := t.current; {
	case tr != nil && !started.Before(tr.began):
		tr.samples++
		if tr.during = tr.during.toward(s, 1/float64(tr.samples)); now.Sub(tr.began) >= trialTime {
			return t.end(now)
		}
	case tr != nil:
	case !congested && t.next.Sub(now) < trialTime:
		t.next = now.Add(trialTime)
	case float64(window) < t.before.window/2:
		// The window has halved by itself. That calls for a trial, and is one too: if answers
		// come no faster for it, the backend takes that long for a request of any size.
		if then, each := t.before.each(), recent.each(); !fell(then, each) && !fell(each, then) {
			base = duration(each)
		}
		t.next, t.before = now.Add(trialTime), sample{}
	case !now.Before(t.next) && !fell(s.seconds, recent.seconds): // or the average lags behind a rise
		lower := load{requests: max(int(s.requests)/3, 1), bytes: max(min(window, int(recent.bytes))/2, minWindow)}
		t.current, t.before = &trial{began: now, allowed: lower}, recent
		t.before.window = float64(window)
	}
	return base
}

func (t *trials) end(now time.Time) (base time.Duration) {
	before, during, allowed := t.before, t.current.during, t.current.allowed
	t.current, t.next = nil, now.Add(trialSpacing+trialTime)
	fewer, less := fell(before.requests, during.requests), fell(before.bytes, during.bytes)
	switch {
	case fewer && during.rate() > (1+margin)*before.rate():
		t.maxRequests, t.liftAt = allowed.requests, now.Add(trialSpacing)
		if t.maxRequests > 1 {
			t.next = now // fewer still may do
		}
	case fell(during.seconds, before.seconds): // latency rose, so something else has changed
		t.next = now.Add(trialTime)
	case (fewer || less) && !fell(before.seconds, during.seconds):
		return duration(during.seconds)
	}
	return 0
}

func fell(from, to float64) bool { return to < (1-margin)*from }
