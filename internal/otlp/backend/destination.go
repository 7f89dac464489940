// Package backend decides when a backend may be sent to, and how much at
// once. It holds the backend's wire, breaker, pause and pace, and knows nothing of
// batches. It has no clock and no lock.
package backend

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/otlp/backend/pace"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// MaxMergedBytes bounds a request of several batches, as it is encoded for the
// wire. It stays under the 1 MB that some proxies and backends allow.
const MaxMergedBytes = 960 << 10

// Config is a destination's settings.
type Config struct {
	// Policy gives the pause after each failure in a row.
	Policy          resilience.Retry
	Jitter          bool
	BreakerFailures int
	BreakerOpenFor  time.Duration
	HintCeiling     time.Duration
	// HintJitterCeiling, if it is not zero, bounds what jitter adds to a hint.
	HintJitterCeiling time.Duration
	Concurrency       int
	AttemptTimeout    time.Duration
	// Strict retries only what the OTLP specification calls retryable.
	Strict bool
	// MergeBytes is the most protobuf to put in a request of several batches.
	MergeBytes int
}

// A Destination is one backend. Only Send and Close are safe for concurrent use.
type Destination struct {
	name string
	// server holds its address, as attributes.
	server   []attribute.KeyValue
	cfg      Config
	wire     wire.Wire
	health   healthTracker
	refusals refusals
	pace     pace.Controller

	// Requests are numbered. Those before roundStart were in flight when the
	// destination last started over, and their results are ignored, so that
	// requests that fail together count as one failure.
	requests, roundStart, newestSuccess uint64
	redial                              bool
}

// A Permit allows one request. It records the breaker's generation and the
// request's number, so that a late result is ignored.
type Permit struct {
	// Started is when it was given, and TimesOut when the request must end.
	Started, TimesOut time.Time
	// MayBeStale says that the request may use a connection that has served
	// before, and may have died since without a sign.
	MayBeStale bool

	ticket circuit.Ticket
	pace   pace.Ticket
	number uint64
	redial bool
}

// New returns a healthy destination that owns w.
func New(name string, server []attribute.KeyValue, cfg Config, w wire.Wire) *Destination {
	d := &Destination{name: name, server: server, cfg: cfg, wire: w, pace: pace.New(cfg.Concurrency, cfg.AttemptTimeout)}
	d.health = healthTracker{cfg: &d.cfg, breaker: circuit.Machine{Threshold: cfg.BreakerFailures, OpenFor: cfg.BreakerOpenFor}}
	return d
}

// Health returns the destination's condition.
func (d *Destination) Health() Health { return d.health.Health }

// Condition is Health as users see it: also failing while all of the program's data is
// rejected, though such a backend is sent to as usual.
func (d *Destination) Condition() Health { return d.refusals.include(d.Health()) }

// KeptData notes that the backend kept some of the program's data.
func (d *Destination) KeptData(now time.Time) { d.refusals.delivered(now) }

// RejectedData notes that it kept none of a batch, and its health until then.
func (d *Destination) RejectedData(batch uint64, cause error, before Health, now time.Time) {
	d.refusals.refused(batch, cause, before, now)
}

// Latency returns how long an answer has lately taken, or zero before the first.
func (d *Destination) Latency() time.Duration { return d.pace.Latency() }

// InFlight returns the number of permits that have not been given back.
func (d *Destination) InFlight() int { return d.pace.InFlight() }

// Capacity is what a destination can take in its next request.
type Capacity struct {
	// MergeBytes bounds a request of several batches.
	MergeBytes int
	// MaxBytes is the size at which to split one batch.
	MaxBytes int
	// WholeBytes is the same where the backlog is too short to drown any link.
	WholeBytes int
	// Slots is how many requests may be in flight.
	Slots int
	// Latency is how long an answer has lately taken.
	Latency time.Duration
	// Probe says that the request will test a failing backend.
	Probe bool
}

// Capacity returns what the destination can take now. If that is nothing, it
// returns when to ask again, which is zero for when a request completes.
func (d *Destination) Capacity(now time.Time) (c Capacity, ok bool, again time.Time) {
	if now.Before(d.health.PausedUntil) {
		return c, false, d.health.PausedUntil
	}
	room, ok := d.pace.Room(now)
	c = Capacity{MaxBytes: room.MaxBytes, WholeBytes: room.WholeBytes, Slots: room.Slots, Latency: d.pace.Latency(), Probe: d.health.Failing}
	if !c.Probe {
		c.MergeBytes = min(room.FillBytes, d.cfg.MergeBytes)
	}
	return c, ok, time.Time{}
}

// Acquire allows a request of that size, for which there must be capacity. There is
// one slot whenever the breaker is not closed or a redial is due; so the
// breaker cannot refuse, and a request that redials is alone. Give the permit
// back with Complete, Release or Cancel.
func (d *Destination) Acquire(bytes int, now time.Time) Permit {
	ticket, _ := d.health.breaker.Admit(now)
	d.requests++
	p := Permit{
		Started: now, TimesOut: now.Add(d.cfg.AttemptTimeout), MayBeStale: d.newestSuccess > 0 && !d.redial,
		ticket: ticket, pace: d.pace.Start(bytes, now), number: d.requests, redial: d.redial,
	}
	d.redial = false
	return p
}

// Send makes the request that p allows.
func (d *Destination) Send(ctx context.Context, p Permit, r wire.Request) wire.Result {
	r.Redial, r.Strict = p.redial, d.cfg.Strict
	return d.wire.Send(ctx, r)
}

// Complete takes a request's result. If the data is to blame for a failure, it
// does not count against the backend.
func (d *Destination) Complete(p Permit, r *wire.Result, dataToBlame bool, now time.Time) {
	switch failed := r.Verdict.Failed(); {
	case r.Verdict == wire.TooLarge:
		d.pace.TooLarge(p.pace)
		d.Release(p, r.Unsent, now)
	case r.Unsent && !r.Verdict.Retryable(), failed && dataToBlame, p.number < d.roundStart:
		d.Release(p, r.Unsent, now)
	case failed && p.number < d.newestSuccess && !r.Throttled && r.Hint == 0:
		d.Release(p, r.Unsent, now) // the backend has served a later request
	case failed:
		d.fail(p, r, now)
	default: // even a refusal shows that the backend is there
		d.health.succeed(p.ticket, now)
		d.pace.Served(p.pace, now)
		d.newestSuccess = max(d.newestSuccess, p.number)
	}
	if r.Hint > 0 && (r.Verdict.Retryable() || !d.cfg.Strict) {
		d.health.obey(r.Hint, now)
	}
}

// longPause is the shortest pause after which a backlog is to be expected.
const longPause = 2 * time.Second

func (d *Destination) fail(p Permit, r *wire.Result, now time.Time) {
	d.pace.End(p.pace)
	throttled := r.Throttled || r.Hint > 0
	if throttled {
		d.pace.Throttled(p.pace)
	}
	if !d.health.fail(p.ticket, r, p.Started, now) {
		return
	}
	d.StartOver()
	switch {
	case r.TimedOut:
		d.pace.TimedOut(p.pace)
	case !d.health.Failing, throttled && r.Hint < longPause && d.health.Failures == 1:
	default:
		d.pace.Restart()
	}
}

// Release takes back the permit of a request that showed nothing of the backend.
func (d *Destination) Release(p Permit, unsent bool, now time.Time) {
	d.pace.End(p.pace)
	d.health.breaker.Report(p.ticket, circuit.Unknown, now)
	d.redial = d.redial || unsent && p.redial
}

// ExpectBacklog starts with small requests, as after an outage.
func (d *Destination) ExpectBacklog() { d.pace.Restart() }

// Cancel takes back the permit of a request that the exporter canceled. That says
// nothing about the backend, but the request's connection is not used again.
func (d *Destination) Cancel(p Permit, now time.Time) {
	d.Release(p, false, now)
	d.StartOver()
}

// StartOver makes the next request go alone, on a new connection.
func (d *Destination) StartOver() {
	d.roundStart, d.redial = d.requests+1, true
	d.pace.OneAtATime()
}

// Hurry ends the present pause, unless the backend asked for it.
func (d *Destination) Hurry(now time.Time) {
	if !now.Before(d.health.HintEnds) {
		d.health.PausedUntil = now
		d.health.breaker.CutShort(now)
	}
}

// WaitAfter returns the wait, for its span, of a batch that has failed that
// often in a row and backs off for backoff.
func (d *Destination) WaitAfter(failures int, backoff time.Duration, now time.Time) record.Wait {
	wait := record.Wait{Curve: d.cfg.Policy.Delay(max(failures, d.health.retries)), Chosen: backoff, Source: telemetry.WaitCurve}
	if pause := d.health.PausedUntil.Sub(now); pause >= backoff {
		wait.Chosen, wait.Source = pause, d.health.PausedBy
	}
	return wait
}

// TakeTransitions returns the breaker's changes of state since the last call.
func (d *Destination) TakeTransitions() []circuit.Transition {
	return d.health.breaker.TakeTransitions(d.health.Cause)
}

// Close releases the wire's connections.
func (d *Destination) Close() error { return d.wire.Close() }
