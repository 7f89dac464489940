package backend

import (
	"fmt"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/jitter"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/telemetry"
)

// A failure is isolated if it comes this soon after a success. It then pauses
// nothing, unless it is a repeated request for less. Each success allows isolatedPerSuccess
// of them, up to maxIsolated in a row.
const (
	isolatedWithin     = time.Second
	isolatedPerSuccess = 3
	maxIsolated        = 16
)

// Health is a destination's condition.
type Health struct {
	Failing bool
	// Since is when it last began or ceased to fail.
	Since time.Time
	// Failures is the length of the present run of failures, and Cause the latest.
	Failures int
	Cause    error
	// RefusesAll says that it has refused a canary too.
	RefusesAll bool
	// Hanging says that the latest failure was a timeout.
	Hanging bool
	// BreakerOpen says that the breaker is open or half-open.
	BreakerOpen bool
	// PausedUntil is the end of the latest pause, and PausedBy who chose it.
	PausedUntil time.Time
	PausedBy    telemetry.WaitSource
	// HintEnds is the end of the part of the pause that the backend asked for.
	HintEnds time.Time
}

// Explain adds the latest failure, if there is one, to a reason for giving up.
func (h Health) Explain(reason error) error {
	if h.Cause == nil {
		return reason
	}
	return fmt.Errorf("%w: %w", reason, h.Cause)
}

// A healthTracker turns results into a Health, by the policy's curve, the
// breaker and the backend's hints.
type healthTracker struct {
	Health
	cfg     *Config
	breaker circuit.Machine
	// runStart is when the present run of failures began.
	runStart time.Time

	lastSuccess time.Time
	isolated    int // how many more failures may be
	// nextCounted spaces out isolated failures as the curve would have, so that
	// the breaker opens no sooner for the traffic that was let through.
	nextCounted time.Time
}

func (h *healthTracker) succeed(ticket circuit.Ticket, now time.Time) {
	h.breaker.Report(ticket, circuit.Success, now)
	if h.Failing {
		h.Failing, h.Since = false, now
	}
	h.Failures, h.Cause, h.RefusesAll, h.Hanging, h.BreakerOpen = 0, nil, false, false, false
	h.nextCounted = time.Time{}
	h.lastSuccess, h.isolated = now, min(h.isolated+isolatedPerSuccess, maxIsolated)
}

// fail takes the failure of a request that began at started. It returns false if
// that failure is isolated.
func (h *healthTracker) fail(ticket circuit.Ticket, r *wire.Result, started, now time.Time) bool {
	first := h.Cause == nil
	if first {
		h.runStart = now
	}
	h.Cause, h.Hanging = r.Err, r.TimedOut
	amidSuccesses := !h.Failing && r.Hint == 0 && h.isolated > 0 && now.Sub(h.lastSuccess) < isolatedWithin
	isolated := amidSuccesses || first && r.Verdict != wire.NotNow // which may be about the data
	if amidSuccesses {
		h.isolated--
		if r.Throttled && !first {
			h.pause(h.nextCounted, telemetry.WaitCurve)
		}
		if started.Before(h.nextCounted) {
			return false
		}
	}

	wait, source := h.count(ticket, now)
	if isolated && !h.BreakerOpen {
		return false
	}
	if !h.Failing {
		h.Failing, h.Since, h.isolated = true, h.runStart, 0
	}
	h.pause(now.Add(h.withJitter(wait, math.MaxInt64)), source)
	return true
}

// count adds a failure to the run, and returns the longer of the curve's wait and
// the breaker's.
func (h *healthTracker) count(ticket circuit.Ticket, now time.Time) (wait time.Duration, _ telemetry.WaitSource) {
	h.breaker.Report(ticket, circuit.Failure, now)
	state, open := h.breaker.Peek(now)
	h.Failures, h.BreakerOpen = h.breaker.Failures(), state != circuit.Closed
	wait = h.cfg.Policy.Delay(h.Failures)
	h.nextCounted = now.Add(wait)
	if open >= wait {
		return open, telemetry.WaitBreaker
	}
	return wait, telemetry.WaitCurve
}

// pause lengthens the pause. It never shortens it, since it may be a hint.
func (h *healthTracker) pause(until time.Time, source telemetry.WaitSource) {
	if !until.Before(h.PausedUntil) {
		h.PausedUntil, h.PausedBy = until, source
	}
}

// obey pauses for as long as the backend asked, up to the ceiling.
func (h *healthTracker) obey(hint time.Duration, now time.Time) {
	hint = min(hint, h.cfg.HintCeiling)
	ends := now.Add(hint)
	if ends.After(h.HintEnds) {
		h.HintEnds = ends
	}
	if !ends.Before(h.PausedUntil) {
		ceiling := h.cfg.HintCeiling
		if most := h.cfg.HintJitterCeiling; most > 0 {
			ceiling = hint + min(most, ceiling-hint)
		}
		h.PausedUntil, h.PausedBy = now.Add(h.withJitter(hint, ceiling)), telemetry.WaitServer
	}
}

// withJitter lengthens wait by up to a fifth, but not past the ceiling.
func (h *healthTracker) withJitter(wait, ceiling time.Duration) time.Duration {
	if !h.cfg.Jitter {
		return wait
	}
	return jitter.Add(wait, min(wait/5, ceiling-wait))
}
