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
	// The window in bytes: at first, after an outage, and its bounds.
	firstWindow, restartWindow = 1 << 20, 32 << 10
	minWindow, maxWindow       = 4 << 10, 24 << 20
	// maxGrowth bounds the window at a multiple of what has got through, because a
	// link's first bytes may pass in a burst that it cannot keep up.
	maxGrowth = 6
	// A request takes this share of the window, so that others fill the link while
	// it waits for its answer.
	requestShare = 0.4
	// While the backend is congested, requests vary in size down to this share.
	// Equal ones would end together, and leave the link idle for a round trip.
	smallestShare = 0.3
	// On average, a request holds more than the backend has lately got through in its base latency. One
	// worker takes that long for any request, so smaller ones would queue, shrink the window
	// for the delay, and become smaller still.
	leastRoundTrips = 1.6
	// A batch is not split unless the window calls for requests under wholeBatches
	// bytes, or it has over maxRequest.
	wholeBatches, maxRequest = 1 << 20, 8 << 20

	averagedSamples, deviationSamples = 4, 8
	// The target allows for this many deviations of the latency, so that a backend
	// whose answers vary widely whatever the load does not look congested.
	deviations = 2.5
	maxErratic = 2 * time.Second

	// queueTime is what the target latency allows for the bytes to cross the link.
	// One request at a time leaves the link idle for each round trip, and so needs
	// more to make up for that.
	queueTime, serialQueueTime = 800 * time.Millisecond, 2 * time.Second
)

// A Controller is one destination's pace.
type Controller struct {
	concurrency int
	timeout     time.Duration

	inFlight load
	// slots bounds the requests in flight, and window their bytes.
	slots, window int
	// cautious says that the window is no longer a guess, so that a batch which
	// does not fit in it is split.
	cautious bool
	// precaution says that it is small because of an outage, and not because
	// anything was too slow.
	precaution bool
	// base is the latency that is not caused by the load, and latest the latest.
	base, latest time.Duration
	// recent is a moving average of that many samples.
	recent  sample
	samples int
	// deviation is how far, in seconds, a sample tends to be from that average.
	deviation float64
	// served adds up the bytes that the backend has dealt with.
	served int64
	// congested says that the pace is the limit, and latency well over the base.
	congested bool
	// phase moves through [0, 1) with each request, evenly but with no period.
	phase float64

	trials trials
}

// load is an amount in flight.
type load struct{ requests, bytes int }

// A Ticket follows one request.
type Ticket struct {
	started time.Time
	bytes   int
	// load is what was in flight when it started, itself included.
	load   load
	served int64
}

// New returns a controller that allows at most concurrency requests at once, and
// keeps their latency well within timeout.
func New(concurrency int, timeout time.Duration) Controller {
	return Controller{concurrency: concurrency, timeout: timeout, slots: concurrency, window: firstWindow, base: math.MaxInt64}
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
	// WholeBytes is MaxBytes without the precaution that follows an outage.
	WholeBytes int
	// MinBytes goes before those: it helps nothing to send less at once.
	MinBytes int
	// Slots is how many requests may be in flight.
	Slots int
}

// Room returns what the next request may hold, or false if it must wait for
// another to end.
func (c *Controller) Room(now time.Time) (room Room, ok bool) {
	slots, window := c.Allowed(now)
	size := window
	if slots > 1 && c.cautious {
		size = int(float64(window) * requestShare)
	}
	small, variation := c.cautious && size < wholeBatches, 1-(1-smallestShare)*c.phase
	if c.congested && slots > 1 {
		size = int(float64(min(size, wholeBatches)) * variation)
	}
	free := window - c.inFlight.bytes
	if c.inFlight.requests >= slots || c.inFlight.requests > 0 && free < min(size, wholeBatches)/2 {
		return room, false
	}
	room = Room{MaxBytes: maxRequest, WholeBytes: maxRequest, Slots: slots}
	if small {
		room.MaxBytes = size
	}
	if !c.precaution {
		room.WholeBytes = room.MaxBytes
	}
	room.FillBytes = min(size, free, room.MaxBytes)
	if c.congested && small && c.trials.current == nil {
		room.MinBytes = int(min(leastRoundTrips*c.recent.rate()*c.base.Seconds(), wholeBatches) * variation)
	}
	return room, true
}

// Latency returns how long the latest answer took, or zero before the first.
func (c *Controller) Latency() time.Duration { return c.latest }

// InFlight returns the number of requests in flight.
func (c *Controller) InFlight() int { return c.inFlight.requests }

// Start notes a request. End it with Served or End.
func (c *Controller) Start(bytes int, now time.Time) Ticket {
	c.inFlight = load{c.inFlight.requests + 1, c.inFlight.bytes + bytes}
	_, c.phase = math.Modf(c.phase + math.Phi)
	return Ticket{started: now, bytes: bytes, load: c.inFlight, served: c.served}
}

// End notes that a request has ended without being served.
func (c *Controller) End(t Ticket) {
	c.inFlight = load{c.inFlight.requests - 1, c.inFlight.bytes - t.bytes}
}

// Served notes that the backend has dealt with a request.
func (c *Controller) Served(t Ticket, now time.Time) {
	c.served += int64(t.bytes)
	c.latest = now.Sub(t.started)
	s := sample{requests: float64(t.load.requests), bytes: float64(c.served - t.served), seconds: max(c.latest, time.Microsecond).Seconds()}
	c.samples = min(c.samples+1, averagedSamples)
	if c.samples > 1 {
		c.deviation += (math.Abs(s.seconds-c.recent.seconds) - c.deviation) / deviationSamples
	}
	c.recent = c.recent.toward(s, 1/float64(c.samples))
	// The base follows the average, since a backend's luckiest answer says little.
	average := time.Duration(c.recent.seconds * float64(time.Second))
	c.base = min(c.base, average)
	if c.window == minWindow && t.load.bytes <= 2*minWindow {
		c.base = average // the load could hardly be less
	}
	slots, window := c.trials.bound(c.slots, c.window, now)
	saturated := max(t.load.requests, c.inFlight.requests) >= slots || max(t.load.bytes, c.inFlight.bytes) >= window/2
	c.congested = saturated && c.queueing(average)
	if found, ok := c.trials.observe(s, c.recent, t.started, c.congested, c.window, now); ok {
		c.base, c.window = found.base, max(c.window, found.window)
	}
	c.resize(s)
	c.slots = min(c.slots+1, c.concurrency)
	c.End(t)
}

// queueing reports whether a latency is well over the base.
func (c *Controller) queueing(latency time.Duration) bool {
	return latency-c.base > max(c.base/4, queueTime/8)
}

// resize sets the window to what gets through in the target latency. The average
// steers it, except that one sample may cut it short or show room to spare.
func (c *Controller) resize(s sample) {
	target := c.target().Seconds()
	window := float64(c.window)
	switch {
	case s.seconds > 2*target && c.recent.seconds > target:
		window = min(window, max(s.bytes, float64(c.inFlight.bytes))*target/s.seconds)
	case c.trials.current != nil:
	case c.congested:
		window = min(c.recent.rate()*target, 2*window)
	default:
		if s.seconds > queueTime.Seconds() && !c.queueing(c.latest) {
			// A distant backend would take many slow round trips to reach its window.
			// So it may overshoot, though not so far that requests could time out.
			target = max(target, c.timeout.Seconds()/3)
		}
		window = max(window, min(s.rate()*target, maxGrowth*s.bytes))
	}
	if int(window) < c.window && s.seconds > target {
		c.cautious, c.precaution = true, false
	}
	c.window = int(min(max(window, minWindow), maxWindow))
}

// target returns the latency that the window aims at.
func (c *Controller) target() time.Duration {
	allowed := queueTime
	if c.concurrency == 1 {
		allowed = serialQueueTime
	}
	erratic := min(time.Duration(deviations*c.deviation*float64(time.Second)), maxErratic)
	return c.base + min(max(allowed, c.base, erratic), max(c.timeout-c.base, 0)/2)
}

// Throttled notes that the backend asked for less, and halves the pace.
func (c *Controller) Throttled(t Ticket) {
	c.slots = max(min(c.slots, t.load.requests)/2, 1)
	c.window, c.cautious = max(min(c.window, t.load.bytes/2), min(c.window, restartWindow)), true
	c.precaution = false
}

// OneAtATime allows one request in flight. Each that is served allows one more.
func (c *Controller) OneAtATime() {
	c.slots, c.congested, c.samples = 1, false, 0
	c.trials.abort()
}

// Restart begins again with small requests, because an outage leaves a backlog
// and nothing is known of the link that it will drain through.
func (c *Controller) Restart() {
	c.precaution = c.precaution || c.window > restartWindow
	c.window, c.cautious = min(c.window, restartWindow), true
}

// TimedOut is Restart after a request that was too slow, however small it was.
func (c *Controller) TimedOut(t Ticket) {
	c.Restart()
	c.deviation = 0
	c.window, c.precaution = max(min(c.window, t.bytes/2), minWindow), false
}
