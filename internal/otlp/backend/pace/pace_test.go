package pace_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/backend/pace"
)

const (
	timeout  = 10 * time.Second
	tick     = time.Millisecond
	maxBytes = 960 << 10
)

// A path is a link and the backend behind it.
type path struct {
	// rate gives the bytes a second that pass while n requests are under way.
	rate func(n int) float64
	// delay is the latency that comes on top.
	delay func() time.Duration
	// inTurn serves one request after the other, as one connection would. Otherwise
	// they share the rate.
	inTurn bool
}

func link(rate float64, delay time.Duration) path {
	return path{rate: func(int) float64 { return rate }, delay: func() time.Duration { return delay }}
}

// A run is a controller that drains an endless backlog in fake time.
type run struct {
	pace.Controller
	now      time.Time
	requests []*request
}

type request struct {
	ticket            pace.Ticket
	started, answerAt time.Time
	bytes             int
	remaining         float64
}

type measures struct {
	rate               float64
	slowest            time.Duration
	timeouts, mostSent int
}

func afterOutage(concurrency int) *run {
	r := &run{Controller: pace.New(concurrency, timeout), now: time.Unix(0, 0)}
	r.OneAtATime()
	r.Restart()
	return r
}

func (r *run) drain(p path, d time.Duration) (m measures) {
	for range d / tick {
		sent := 0
		for room, ok := r.Room(r.now); ok; room, ok = r.Room(r.now) {
			bytes := min(room.FillBytes, maxBytes)
			r.requests = append(r.requests, &request{ticket: r.Start(bytes, r.now), started: r.now, bytes: bytes, remaining: float64(bytes)})
		}
		r.now = r.now.Add(tick)
		crossing := slices.DeleteFunc(slices.Clone(r.requests), func(q *request) bool { return q.remaining <= 0 })
		budget := p.rate(len(crossing)) * tick.Seconds()
		for i, q := range crossing {
			share := budget
			if !p.inTurn {
				share /= float64(len(crossing) - i)
			}
			budget -= min(share, q.remaining)
			if q.remaining -= share; q.remaining <= 0 {
				q.answerAt = r.now.Add(p.delay())
			}
		}
		r.requests = slices.DeleteFunc(r.requests, func(q *request) bool {
			switch sent += q.bytes; {
			case q.remaining <= 0 && !r.now.Before(q.answerAt):
				r.Served(q.ticket, r.now)
				m.rate, m.slowest = m.rate+float64(q.bytes)/d.Seconds(), max(m.slowest, r.now.Sub(q.started))
			case r.now.Sub(q.started) >= timeout:
				r.End(q.ticket)
				r.OneAtATime()
				r.TimedOut()
				m.timeouts++
			default:
				return false
			}
			return true
		})
		m.mostSent = max(m.mostSent, sent)
	}
	return m
}

func want(t *testing.T, m measures, rate float64, slowest time.Duration) {
	t.Helper()
	if m.rate < rate || m.slowest > slowest || m.timeouts > 0 || m.mostSent > 25<<20 {
		t.Errorf("got %+v, want %.0f bytes a second and answers within %v", m, rate, slowest)
	}
}

func TestALinkIsFilledAndStaysResponsive(t *testing.T) {
	const ms = time.Millisecond
	rates := check.Scale([]float64{2e6}, []float64{75e3, 2e6, 50e6}, []float64{75e3, 120e3, 300e3, 700e3, 2e6, 5e6, 10e6, 17e6, 30e6, 50e6})
	delays := check.Scale([]time.Duration{50 * ms}, []time.Duration{ms, 200 * ms}, []time.Duration{ms, 20 * ms, 50 * ms, 100 * ms, 200 * ms})
	for _, rate := range rates {
		for _, delay := range delays {
			for _, inTurn := range []bool{false, true} {
				t.Run(fmt.Sprint(rate, "/", delay, "/", inTurn), func(t *testing.T) {
					p := link(rate, delay)
					p.inTurn = inTurn
					want(t, afterOutage(32).drain(p, 45*time.Second), 0.85*rate, 2200*time.Millisecond)
				})
			}
		}
	}
}

func TestOneRequestAtATimeFillsALinkToo(t *testing.T) {
	want(t, afterOutage(1).drain(link(150e3, 200*time.Millisecond), time.Minute), 0.85*150e3, 3*time.Second)
}

func TestABackendThatSuffersFromConcurrencyGetsLittle(t *testing.T) {
	for _, penalty := range []float64{0.3, 1, 3} {
		p := link(0, 10*time.Millisecond)
		p.rate = func(n int) float64 { return 4e6 / (1 + penalty*float64(max(n-1, 0))) }
		want(t, afterOutage(32).drain(p, time.Minute), 2.8e6, 3*time.Second)
	}
}

func TestOneWorkerGetsTheLargestRequestsThoughItWasOnceQuick(t *testing.T) {
	for _, latency := range []time.Duration{300 * time.Millisecond, 400 * time.Millisecond, time.Second} {
		r := afterOutage(32)
		r.drain(link(100e3, 10*time.Millisecond), 10*time.Second)
		var free time.Time
		worker := link(100e6, 0)
		worker.delay = func() time.Duration {
			free = r.now.Add(max(free.Sub(r.now), 0) + latency)
			return free.Sub(r.now)
		}
		r.drain(worker, time.Minute)
		want(t, r.drain(worker, time.Minute), 0.5*maxBytes/latency.Seconds(), 4*latency+time.Second)
	}
}

func TestThePaceFollowsALinkDownAndUp(t *testing.T) {
	r := afterOutage(32)
	r.drain(link(5e6, 50*time.Millisecond), 20*time.Second)
	for _, rate := range []float64{1e6, 75e3, 20e6} {
		r.drain(link(rate, 50*time.Millisecond), 30*time.Second)
		want(t, r.drain(link(rate, 50*time.Millisecond), 30*time.Second), 0.87*rate, 2*time.Second)
	}
}

func TestLatencyThatTheLoadDoesNotCauseIsNotHeldAgainstIt(t *testing.T) {
	for _, delay := range []time.Duration{600 * time.Millisecond, time.Second, 3 * time.Second} {
		r := afterOutage(32)
		r.drain(link(20e6, 10*time.Millisecond), 5*time.Second)
		r.drain(link(20e6, delay), 30*time.Second)
		want(t, r.drain(link(20e6, delay), 30*time.Second), 0.4*min(20e6, 24e6/delay.Seconds()), 2*delay+time.Second)
	}
}

func TestErraticLatencyDoesNotStarveThePace(t *testing.T) {
	check.SkipIfShort(t)
	for seed := range check.Scale[uint64](1, 1, 5) {
		random := rand.New(rand.NewPCG(seed, 1))
		between := func(lo, hi float64) func() float64 {
			return func() float64 { return lo + (hi-lo)*random.Float64() }
		}
		longTail := func() float64 { return min(0.6*math.Exp(random.NormFloat64()), 8) }
		for i, tc := range []struct {
			seconds func() float64
			rate    float64
		}{{between(0.02, 0.4), 30e6}, {between(0.05, 1), 7e6}, {between(0.05, 2), 3e6}, {between(0.5, 3), 2e6}, {longTail, 1e6}} {
			t.Run(fmt.Sprint(seed, "/", i), func(t *testing.T) {
				p := link(100e6, 0)
				p.delay = func() time.Duration { return time.Duration(tc.seconds() * float64(time.Second)) }
				want(t, afterOutage(32).drain(p, 2*time.Minute), tc.rate, timeout)
			})
		}
	}
}

func TestThrottlingHalvesThePaceAndSuccessRestoresIt(t *testing.T) {
	c, now := pace.New(8, timeout), time.Unix(0, 0)
	var last pace.Ticket
	for range 4 {
		last = c.Start(100<<10, now)
	}
	c.End(last)
	c.Throttled(last)
	_, open := c.Room(now)
	check.Equal(t, "room beside three requests", open, false)
	for range 3 {
		c.End(last)
	}
	room, _ := c.Room(now)
	check.Equal(t, "room", room, pace.Room{FillBytes: 200 << 10, MaxBytes: 200 << 10, Slots: 2})
	r := &run{Controller: c, now: now}
	r.drain(link(100e6, 50*time.Millisecond), time.Second)
	slots, window := r.Allowed(r.now)
	check.Equal(t, "restored", []any{slots, window >= slots*maxBytes}, []any{8, true})
}
