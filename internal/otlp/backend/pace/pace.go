// Package pace finds how much to send to a backend at once, from what the backend
// shows: latency, timeouts and throttling. It has no clock and no lock.
//
// As in TCP, a window bounds the bytes in flight. It is set to what the backend
// gets through within a target latency, a little over that without load. So
// a distant backend gets a large window and a narrow link a small one, and a new
// request never waits long behind the others.
package pace

import (
	"math"
	"time"
)

const (
	// The bounds of the window, in bytes. It is at the lower one after an outage.
	minWindow, maxWindow = 8 << 10, 24 << 20
	// largeRequest is the size beyond which a request gains nothing, and the first window.
	largeRequest = 1 << 20
	// maxRequest is the size at which a batch is split, however quick the backend is.
	maxRequest = 8 << 20
	// maxGrowth bounds the window at a multiple of what has got through, because a
	// link's first bytes may pass in a burst that it cannot keep up.
	maxGrowth = 6
	// While the backend is congested, about this many requests share the window, so
	// that others fill the link while one waits for its answer.
	sharers = 4
	// They vary in size by this share either way. Equal ones would end together, and
	// leave the link idle for a round trip.
	variation = 0.5
	// Requests are made of whole batches, or equal parts of one, and so fall short of
	// their room. The window may be this multiple of the bytes that it lets through.
	slack = 1.5

	averagedSamples, deviationSamples = 4, 8
	// queueTime is what the target latency allows for the bytes to cross the link. One
	// request at a time leaves the link idle for each round trip, and gets longQueueTime to
	// make up for that.
	queueTime, longQueueTime = 800 * time.Millisecond, 2 * time.Second
	// Up to that, the target allows for this many deviations of the latency, so that a
	// backend whose answers vary widely whatever the load does not look congested.
	deviations = 2.5
)

// A basis is the reason for the window's size.
type basis uint8

const (
	// guessed is no reason to split a batch.
	guessed basis = iota
	// precaution is a small window after an outage, though nothing was too slow.
	precaution
	measured
)

// A Controller is one destination's pace.
type Controller struct {
	concurrency int
	timeout     time.Duration

	inFlight load
	// served adds up the bytes that the backend has dealt with.
	served int64
	// slots bounds the requests in flight, and window their bytes.
	slots, window int
	basis         basis
	// base is the latency that is not caused by the load, and latest the latest.
	base, latest time.Duration
	// recent is a moving average of that many samples.
	recent  sample
	samples int
	// deviation is how far, in seconds, a sample tends to be from that average.
	deviation float64
	// congested says that the pace is the limit, and latency well over the base.
	congested bool
	// phase moves through [0, 1) with each request, evenly but with no period.
	phase float64

	trials trials
}

type load struct{ requests, bytes int }

// A Ticket follows one request.
type Ticket struct {
	started time.Time
	// bytes is its size, and window the one that let it through.
	bytes, window int
	// inFlight, which includes it, and served are the controller's when it started.
	inFlight load
	served   int64
}

// New returns a controller that allows at most concurrency requests at once, and
// keeps their latency well within timeout.
func New(concurrency int, timeout time.Duration) Controller {
	return Controller{concurrency: concurrency, timeout: timeout, slots: concurrency, window: largeRequest, base: math.MaxInt64}
}

// Allowed returns how many requests may be in flight, and their total size.
func (c *Controller) Allowed(now time.Time) (requests, bytes int) {
	return c.trials.bound(c.slots, c.window, now)
}

// Room is what the next request may hold.
type Room struct {
	// FillBytes is how far to fill it with several batches.
	FillBytes int
	// MaxBytes is the size at which to split one batch.
	MaxBytes int
	// Precaution says that they are small because of an outage, and not because anything
	// was too slow.
	Precaution bool
	// Slots is how many requests may be in flight.
	Slots int
}

// Room returns what the next request may hold, or false if it must wait for
// another to end.
func (c *Controller) Room(now time.Time) (room Room, ok bool) {
	slots, window := c.Allowed(now)
	// Until there is congestion, requests grow before there are more of them.
	free, share := window-c.inFlight.bytes, window
	size := free
	if c.congested && slots > 1 {
		mean := min(float64(window/min(slots, sharers)), largeRequest/(1+variation))
		share = int(mean * (1 + variation*(1-2*c.phase)))
		size = share
	}
	room = Room{FillBytes: size, MaxBytes: maxRequest, Precaution: c.basis == precaution, Slots: slots}
	if c.basis != guessed {
		room.MaxBytes = min(room.MaxBytes, size)
	}
	return room, c.inFlight.requests < slots && free >= min(share, largeRequest)/2
}

// Latency returns how long the latest answer took, or zero before the first.
func (c *Controller) Latency() time.Duration { return c.latest }

// InFlight returns the number of requests in flight.
func (c *Controller) InFlight() int { return c.inFlight.requests }

// Start notes a request. End it with Served or End.
func (c *Controller) Start(bytes int, now time.Time) Ticket {
	c.inFlight = load{c.inFlight.requests + 1, c.inFlight.bytes + bytes}
	_, c.phase = math.Modf(c.phase + math.Phi)
	_, window := c.Allowed(now)
	return Ticket{started: now, bytes: bytes, window: window, inFlight: c.inFlight, served: c.served}
}

// End notes that a request has ended without being served.
func (c *Controller) End(t Ticket) {
	c.inFlight = load{c.inFlight.requests - 1, c.inFlight.bytes - t.bytes}
}

// Served notes that the backend has dealt with a request.
func (c *Controller) Served(t Ticket, now time.Time) {
	slots, window := c.Allowed(now)
	used := load{max(t.inFlight.requests, c.inFlight.requests), max(t.inFlight.bytes, c.inFlight.bytes)}
	c.End(t)
	c.served += int64(t.bytes)
	c.latest = max(now.Sub(t.started), time.Microsecond)
	s := sample{seconds: c.latest.Seconds(), requests: float64(used.requests), bytes: float64(c.served - t.served)}
	// What a request leaves of its room counts as used, unless other requests could take it up.
	if s.window = s.bytes; used.requests == 1 || used.requests >= slots {
		s.window = max(s.bytes, min(slack*s.bytes, float64(t.window)))
	}
	average := c.include(s)
	// The base follows the average, since a backend's luckiest answer says little.
	if average < c.base || c.window == minWindow && t.inFlight.bytes <= 2*minWindow { // the load could hardly be less
		c.base = average
	}
	queueing := (average - c.base).Seconds() > margin*(c.target()-c.base).Seconds()
	c.congested = queueing && (used.requests >= slots || used.bytes >= window/2 || average > c.target())
	c.base = max(c.base, c.trials.observe(s, c.recent, t.started, c.congested, c.window, now))
	c.resize(s)
	if 2*used.requests >= c.slots { // slots that are not in use have not been shown to be safe
		c.slots = min(c.slots+1, c.concurrency)
	}
	if queueing {
		c.slots = min(c.slots, c.answeredInTurn())
	}
}

// include adds s to the moving averages, and returns that of the latency.
func (c *Controller) include(s sample) time.Duration {
	c.samples = min(c.samples+1, averagedSamples)
	if c.samples > 1 {
		c.deviation += (math.Abs(s.seconds-c.recent.seconds) - c.deviation) / deviationSamples
	}
	c.recent = c.recent.toward(s, 1/float64(c.samples))
	return duration(c.recent.seconds)
}

// resize sets the window to what gets through in the target latency. The average
// steers it under congestion. Otherwise one sample may show room to spare.
func (c *Controller) resize(s sample) {
	target := c.target().Seconds()
	window := float64(c.window)
	switch {
	case c.trials.running():
	case c.congested:
		window = c.recent.window * target / c.recent.seconds
	default:
		if fell(c.recent.seconds, s.seconds) {
			s = c.recent // a quick answer's bytes may be those of slower requests that ended meanwhile
		}
		window = max(window, min(s.window*target/s.seconds, maxGrowth*s.bytes))
	}
	if int(window) < c.window && s.seconds > target {
		c.basis = measured
	}
	c.window = int(min(max(window, minWindow), maxWindow))
}

// answeredInTurn returns how many requests the backend would answer well within the target,
// if their size made no difference. With more in flight, the window would shrink for the
// queue at one slow worker, and smaller requests would only get less through.
func (c *Controller) answeredInTurn() int {
	each := min(c.base.Seconds(), c.recent.each()) // under the base if they overlap
	return max(int((1-margin)*c.target().Seconds()/each), 1)
}

// target returns the latency that the window aims at. Unless the timeout is near, it is long
// enough for two requests in turn, which a distant link needs to stay busy.
func (c *Controller) target() time.Duration {
	allowed := min(max(duration(deviations*c.deviation), queueTime), longQueueTime)
	if c.concurrency == 1 {
		allowed = longQueueTime
	}
	return c.base + min(max(allowed, 2*c.base), max(c.timeout-c.base, 0)/3)
}

// Throttled notes that the backend asked for less, and halves the pace.
func (c *Controller) Throttled(t Ticket) {
	c.slots = max(min(c.slots, t.inFlight.requests)/2, 1)
	c.window, c.basis = max(min(c.window, t.inFlight.bytes/2), minWindow), measured
}

// OneAtATime allows one request in flight. Each that is served may allow one more.
func (c *Controller) OneAtATime() {
	c.slots, c.congested, c.samples = 1, false, 0
	c.trials.abort()
}

// Restart begins again with small requests, because an outage leaves a backlog
// and nothing is known of the link that it will drain through.
func (c *Controller) Restart() {
	if c.window > minWindow {
		c.window, c.basis = minWindow, precaution
	}
}

// TimedOut begins again with small requests, because one was too slow.
func (c *Controller) TimedOut() { c.window, c.basis, c.deviation = minWindow, measured, 0 }

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
