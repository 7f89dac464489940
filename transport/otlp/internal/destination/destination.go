// Package destination decides when a backend may be sent to, and how much at
// once. It holds the backend's wire, breaker and pause, and knows nothing of
// batches. It has no clock and no lock.
package destination

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/internal/classify"
	"github.com/holdfast/holdfast/transport/otlp/internal/wire"
)

// Config is a destination's settings.
type Config struct {
	// Policy gives the pause after each failure in a row.
	Policy          resilience.Retry
	Jitter          bool
	BreakerFailures int
	BreakerOpenFor  time.Duration
	HintCeiling     time.Duration
	Concurrency     int
	AttemptTimeout  time.Duration
	// MergeBytes is the largest request to build from several batches.
	MergeBytes int
}

// A Destination is one backend. Only Send and Close are safe for concurrent use.
type Destination struct {
	cfg     Config
	wire    wire.Wire
	breaker circuit.Machine

	// After a failure, one request is sent at a time. Each success allows one
	// more, up to Concurrency.
	inFlight, window int
	// mergeBytes is MergeBytes, or less if the backend found that too much.
	mergeBytes int
	// retries counts retryable failures in a row. Requests that were in flight
	// together fail as one, so only the first of a round to fail counts.
	retries, round int
	redial         bool

	pausedUntil time.Time
	pausedBy    telemetry.WaitSource
	hintEnds    time.Time

	since time.Time
	cause error
}

// A Permit allows one request. It records the breaker's generation and the
// round, so that a late result is ignored.
type Permit struct {
	ticket circuit.Ticket
	round  int
	redial bool
}

// New returns a healthy destination that owns w.
func New(cfg Config, w wire.Wire) *Destination {
	return &Destination{
		cfg: cfg, wire: w, window: cfg.Concurrency, mergeBytes: cfg.MergeBytes,
		breaker: circuit.Machine{Threshold: cfg.BreakerFailures, OpenFor: cfg.BreakerOpenFor},
	}
}

// Health is a destination's condition.
type Health struct {
	Failing bool
	// Since is when Failing last changed.
	Since time.Time
	// Cause is the latest failure, until a request succeeds.
	Cause error
	// Failures is the length of the present run of failures.
	Failures int
	// PausedUntil is the end of the latest pause, and PausedBy who chose it.
	PausedUntil time.Time
	PausedBy    telemetry.WaitSource
	// HintEnds is the part of the pause that the backend asked for.
	HintEnds time.Time
}

// Explain adds the latest failure, if there is one, to a reason for giving up.
func (h Health) Explain(reason error) error {
	if h.Cause == nil {
		return reason
	}
	return fmt.Errorf("%w: %w", reason, h.Cause)
}

// Health returns the destination's condition.
func (d *Destination) Health() Health {
	return Health{
		Failing: d.failing(), Since: d.since, Cause: d.cause, Failures: d.breaker.Failures(),
		PausedUntil: d.pausedUntil, PausedBy: d.pausedBy, HintEnds: d.hintEnds,
	}
}

func (d *Destination) failing() bool {
	_, closed := d.breaker.Closed()
	return d.retries > 0 || !closed
}

// Capacity is what a destination can take now.
type Capacity struct {
	// Open says that a request may start.
	Open bool
	// OpensAt is when to ask again if it may not. It is zero if that is when a
	// request completes.
	OpensAt time.Time
	// Bytes bounds a request of several batches.
	Bytes int
	// Probe says that the request will test a failing backend.
	Probe bool
	// LastSlot says that the request would leave room for no other.
	LastSlot bool
}

// Capacity returns what the destination can take now.
func (d *Destination) Capacity(now time.Time) Capacity {
	switch {
	case d.inFlight >= d.window:
		return Capacity{}
	case now.Before(d.pausedUntil):
		return Capacity{OpensAt: d.pausedUntil}
	}
	c := Capacity{Open: true, Probe: d.failing(), LastSlot: d.inFlight == max(d.window-1, 1)}
	if d.cause == nil { // after a failure, batches go one by one
		c.Bytes = d.mergeBytes
	}
	return c
}

// Acquire allows a request, for which Capacity must be open. The window is 1
// after any failure, so the breaker cannot refuse, and a request that redials
// is alone. Give the permit back with Complete or Cancel.
func (d *Destination) Acquire(now time.Time) Permit {
	ticket, _ := d.breaker.Admit(now)
	p := Permit{ticket, d.round, d.redial}
	d.inFlight, d.redial = d.inFlight+1, false
	return p
}

// Send makes the request that p allows.
func (d *Destination) Send(ctx context.Context, p Permit, r wire.Request) wire.Result {
	r.Redial = p.redial
	return d.wire.Send(ctx, r)
}

// Complete takes a request's result.
func (d *Destination) Complete(p Permit, r *wire.Result, now time.Time) {
	d.inFlight--
	wasFailing := d.failing()
	switch {
	case p.round != d.round:
	case r.Unsent && r.Verdict != classify.Retry:
		d.breaker.Report(p.ticket, circuit.Unknown, now)
		d.redial = p.redial
	case r.Verdict.Failed():
		d.fail(p, r, now)
	default: // even a refusal shows that the backend is there
		d.breaker.Report(p.ticket, circuit.Success, now)
		d.retries, d.cause, d.window = 0, nil, min(d.window+1, d.cfg.Concurrency)
	}
	if r.Verdict == classify.Retry && r.Hint > 0 {
		d.obey(min(r.Hint, d.cfg.HintCeiling), now)
	}
	if d.failing() != wasFailing {
		d.since = now
	}
}

// Cancel takes back a request that the exporter canceled. That says nothing
// about the backend, but the request's connection is not used again.
func (d *Destination) Cancel(p Permit, now time.Time) {
	d.breaker.Report(p.ticket, circuit.Unknown, now)
	d.inFlight--
	d.startOver()
}

// MergedTooMuch notes that a shared request of that size was too large.
func (d *Destination) MergedTooMuch(size int) { d.mergeBytes = min(d.mergeBytes, size/2) }

// Hurry ends the present pause, which must be past Health.HintEnds.
func (d *Destination) Hurry(now time.Time) {
	d.pausedUntil = now
	d.breaker.CutShort(now)
}

// WaitAfter returns the wait, for its span, of a batch that has failed that
// often in a row and backs off for backoff.
func (d *Destination) WaitAfter(failures int, backoff time.Duration, now time.Time) record.Wait {
	wait := record.Wait{Curve: d.cfg.Policy.Delay(max(failures, d.retries)), Chosen: backoff, Source: telemetry.WaitCurve}
	if pause := d.pausedUntil.Sub(now); pause >= backoff {
		wait.Chosen, wait.Source = pause, d.pausedBy
	}
	return wait
}

// TakeTransitions returns the breaker's changes of state since the last call.
func (d *Destination) TakeTransitions() []circuit.Transition { return d.breaker.TakeTransitions() }

// Close releases the wire's connections.
func (d *Destination) Close() error { return d.wire.Close() }

// startOver makes the next request go alone, on a new connection.
func (d *Destination) startOver() {
	d.round++
	d.window, d.redial = 1, true
}

func (d *Destination) fail(p Permit, r *wire.Result, now time.Time) {
	d.startOver()
	d.cause = r.Err
	d.breaker.Report(p.ticket, circuit.Failure, now)
	var wait time.Duration
	source := telemetry.WaitCurve
	if r.Verdict == classify.Retry {
		d.retries++
		wait = d.cfg.Policy.Delay(d.retries)
	}
	if _, open := d.breaker.Peek(now); open >= wait {
		wait, source = open, telemetry.WaitBreaker
	}
	d.pausedUntil, d.pausedBy = now.Add(d.jitter(wait, math.MaxInt64)), source
}

func (d *Destination) obey(hint time.Duration, now time.Time) {
	ends := now.Add(hint)
	if ends.After(d.hintEnds) {
		d.hintEnds = ends
	}
	if !ends.Before(d.pausedUntil) {
		d.pausedUntil, d.pausedBy = now.Add(d.jitter(hint, d.cfg.HintCeiling)), telemetry.WaitServer
	}
}

// jitter lengthens wait by up to a fifth, but not past the ceiling.
func (d *Destination) jitter(wait, ceiling time.Duration) time.Duration {
	if !d.cfg.Jitter {
		return wait
	}
	return wait + rand.N(min(wait/5, ceiling-wait)+1)
}
