package delivery

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/telemetry"
)

// gate decides when the destination may be sent to, and how many requests at
// once. It knows nothing of batches.
type gate struct {
	cfg     *Config
	breaker circuit.Machine
	window  int
	// streak counts retryable failures in a row. Requests that were in flight
	// together fail as one, so only the first to report in a round counts.
	streak, round int
	redial        bool

	opensAt  time.Time
	closedBy telemetry.WaitSource
	// hintEnds is the part of the wait that no flush may cut short.
	hintEnds time.Time

	since time.Time // when failing last changed
	cause error     // the latest failure, while failing
}

// A pass is the gate's leave for one request.
type pass struct {
	ticket circuit.Ticket
	round  int
	redial bool
}

func (g *gate) init(cfg *Config) {
	g.cfg, g.window = cfg, cfg.Concurrency
	g.breaker.Threshold, g.breaker.OpenFor = cfg.BreakerFailures, cfg.BreakerOpenFor
}

func (g *gate) failing() bool {
	_, closed := g.breaker.Closed()
	return g.streak > 0 || !closed
}

// admit lets a request through. The caller has checked opensAt and the window,
// which is 1 after any failure; so the breaker cannot refuse, and a request
// that redials is alone.
func (g *gate) admit(now time.Time) pass {
	ticket, _ := g.breaker.Admit(now)
	p := pass{ticket, g.round, g.redial}
	g.redial = false
	return p
}

// report takes a request's result.
func (g *gate) report(p pass, r *Result, now time.Time) {
	wasFailing := g.failing()
	switch {
	case p.round != g.round:
	case r.Unsent && r.Verdict != Retry:
		g.breaker.Report(p.ticket, circuit.Unknown, now)
		g.redial = p.redial
	case r.Verdict == Retry || r.Verdict == Denied:
		g.fail(p, r, now)
	default: // even a refusal shows that the collector is there
		g.breaker.Report(p.ticket, circuit.Success, now)
		g.streak, g.cause, g.window = 0, nil, min(g.window+1, g.cfg.Concurrency)
	}
	if r.Verdict == Retry && r.Hint > 0 {
		g.obey(min(r.Hint, g.cfg.HintCeiling), now)
	}
	if g.failing() != wasFailing {
		g.since = now
	}
}

// withdraw takes back a request that was canceled. Its connection is suspect.
func (g *gate) withdraw(p pass, now time.Time) {
	g.breaker.Report(p.ticket, circuit.Unknown, now)
	g.round++
	g.window, g.redial = 1, true
}

func (g *gate) fail(p pass, r *Result, now time.Time) {
	g.round++
	g.window, g.redial, g.cause = 1, true, r.Err
	g.breaker.Report(p.ticket, circuit.Failure, now)
	var wait time.Duration
	source := telemetry.WaitCurve
	if r.Verdict == Retry {
		g.streak++
		wait = g.cfg.Policy.Delay(g.streak)
	}
	if _, open := g.breaker.Peek(now); open >= wait {
		wait, source = open, telemetry.WaitBreaker
	}
	g.opensAt, g.closedBy = now.Add(g.jitter(wait, math.MaxInt64)), source
}

func (g *gate) obey(hint time.Duration, now time.Time) {
	ends := now.Add(hint)
	if ends.After(g.hintEnds) {
		g.hintEnds = ends
	}
	if !ends.Before(g.opensAt) {
		g.opensAt, g.closedBy = now.Add(g.jitter(hint, g.cfg.HintCeiling)), telemetry.WaitServer
	}
}

// jitter lengthens d by up to a fifth, but not past the ceiling.
func (g *gate) jitter(d, ceiling time.Duration) time.Duration {
	if !g.cfg.Jitter {
		return d
	}
	return d + rand.N(min(d/5, ceiling-d)+1)
}

// hurry ends the present wait. The caller has checked hintEnds.
func (g *gate) hurry(now time.Time) {
	g.opensAt = now
	g.breaker.CutShort(now)
}
