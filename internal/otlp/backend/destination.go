// Package backend decides where a request may go, when, and how large it may be. It is
// the one place that says whether a backend is failing. It knows nothing of batches, and
// has no clock and no lock.
package backend

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/circuit"
	"github.com/holdfast/holdfast/internal/otlp/backend/pace"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/internal/times"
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
	// NoCanaries forbids a check of the backend with an item of holdfast's own.
	NoCanaries bool
	// StrictOrder says that an item which arrives out of order makes older ones too late.
	StrictOrder bool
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
	evidence Evidence
	pace     pace.Controller
	spacing  spacing

	// Requests are numbered. Those before roundStart were in flight when the
	// destination last started over, and their results are ignored, so that
	// requests that fail together count as one failure.
	requests, roundStart, newestSuccess uint64
	redial                              bool
	// reached says that a request has got to the backend, and unreached that one could not.
	reached, unreached bool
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
	check  Check
}

// New returns a healthy destination that owns w.
func New(name string, server []attribute.KeyValue, cfg Config, w wire.Wire) *Destination {
	d := &Destination{name: name, server: server, cfg: cfg, wire: w, pace: pace.New(cfg.Concurrency, cfg.AttemptTimeout)}
	d.spacing.policy = cfg.Policy
	d.evidence = Evidence{checks: checks{canaries: !cfg.NoCanaries}, changedMind: map[bool]time.Time{}}
	d.health = healthTracker{cfg: &d.cfg, breaker: circuit.Machine{Threshold: cfg.BreakerFailures, OpenFor: cfg.BreakerOpenFor}}
	return d
}

// Health returns the destination's condition.
func (d *Destination) Health() Health { return d.health.Health }

// Condition is Health as users see it: also failing while all of the program's data is
// rejected, though such a backend is sent to as usual.
func (d *Destination) Condition() Health { return d.refusals.include(d.Health()) }

// Limit returns the size to which requests are held, or zero.
func (d *Destination) Limit() Size { return d.evidence.Limit.Known() }

// Latency returns how long an answer has lately taken, or zero before the first.
func (d *Destination) Latency() time.Duration { return d.pace.Latency() }

// InFlight returns the number of permits that have not been given back.
func (d *Destination) InFlight() int { return d.pace.InFlight() }

// Capacity is what a destination can take in its next request.
type Capacity struct {
	// MergeBytes bounds a request of several batches.
	MergeBytes int
	// MaxBytes is the size at which to split one batch. Precaution says that it is small
	// only in case the backlog of an outage must pass a narrow link.
	MaxBytes   int
	Precaution bool
	// Slots is how many requests may be in flight.
	Slots int
	// Latency is how long an answer has lately taken.
	Latency time.Duration
	// Probe says that the request will test a failing backend.
	Probe bool
	// Check is the kind of check that it must be, if a Judgment has asked for one.
	Check    Check
	Evidence *Evidence
}

// Capacity returns what the destination can take now. If that is nothing, it
// returns when to ask again, which is zero for when a request completes.
func (d *Destination) Capacity(now time.Time) (c Capacity, ok bool, again time.Time) {
	pause, check := d.health.PausedUntil, d.evidence.checks.next()
	if check != NoCheck && d.health.PausedBy != telemetry.WaitServer {
		pause = d.health.HintEnds
	}
	// A stand-in goes out of order, and so may the request after a try of deferred data. Where that
	// loses data, a backend in an outage must have no time to recover before them. But a stand-in
	// that a rate limit always refused would leave the line stuck.
	hurryStandIn := d.cfg.StrictOrder && !d.evidence.checks.standInTooSoon
	if atOnce := check == StandIn && hurryStandIn || check == NoCheck && d.health.RefusesAll; !atOnce {
		pause = times.Later(pause, d.spacing.notBefore)
	}
	if now.Before(pause) {
		return c, false, pause
	}
	room, ok := d.pace.Room(now)
	ok = ok && !d.evidence.checks.inFlight
	c = Capacity{
		MaxBytes: room.MaxBytes, Precaution: room.Precaution, Slots: room.Slots, Latency: d.pace.Latency(),
		Probe: d.health.Failing, Check: check, Evidence: &d.evidence,
	}
	if !c.Probe {
		c.MergeBytes = min(room.FillBytes, d.cfg.MergeBytes)
	}
	return c, ok, time.Time{}
}

// Acquire allows a request of that size, for which there must be capacity. There is
// one slot whenever the breaker is not closed or a redial is due; so the
// breaker cannot refuse, and a request that redials is alone. Give the permit
// back with Complete, Release or Cancel.
func (d *Destination) Acquire(bytes int, check Check, now time.Time) Permit {
	var ticket circuit.Ticket
	if check == NoCheck || !d.health.Failing { // a check goes past an open breaker, and leaves it as it is
		ticket, _ = d.health.breaker.Admit(now)
	}
	if check != NoCheck {
		d.evidence.checks.start()
	}
	d.spacing.restart(now)
	d.requests++
	p := Permit{
		Started: now, TimesOut: now.Add(d.cfg.AttemptTimeout), MayBeStale: d.newestSuccess > 0 && !d.redial,
		ticket: ticket, pace: d.pace.Start(bytes, now), number: d.requests, redial: d.redial, check: check,
	}
	d.redial = false
	return p
}

// Overtook reports whether the backend has served a later request than that of p.
func (d *Destination) Overtook(p Permit) bool { return p.number < d.newestSuccess }

// SkipCheck forgets a check that is due.
func (d *Destination) SkipCheck() { d.evidence.checks.due = nil }

// Send makes the request that p allows.
func (d *Destination) Send(ctx context.Context, p Permit, r wire.Request) wire.Result {
	r.Redial = p.redial
	result := d.wire.Send(ctx, r)
	if d.cfg.Strict {
		result.Meaning = result.Strictly()
	}
	return result
}

// A Judgment is what a result says of the backend, given what was sent. The zero value
// takes the result at face value.
type Judgment struct {
	// Inconclusive says that it shows nothing, and DataAtFault that it is a refusal by a
	// backend that works.
	Inconclusive, DataAtFault bool
	// Check asks for a check.
	Check bool
	// TooSoon says that a rate limit may have refused the request only for following another.
	TooSoon bool
	// Took says that the backend took some of the program's data. Refused, if it is not
	// zero, is the ID of a batch of which it would take nothing.
	Took    bool
	Refused uint64
}

// Complete takes a request's result.
func (d *Destination) Complete(p Permit, r *wire.Result, j Judgment, now time.Time) {
	d.reached, d.unreached = d.reached || r.Reached(), d.unreached || r.NoAnswer
	failed, refusedAll := r.Verdict != wire.Accepted, d.health.RefusesAll
	if !failed {
		d.evidence.accepted = now
	}
	d.health.RefusesAll = refusedAll && failed && !r.TooLarge
	if j.Took {
		d.refusals.taken(now)
	} else if j.Refused > 0 {
		cause := r.Err
		if !failed {
			cause = record.Typed("rejected", cause) // by a partial success
		}
		d.refusals.refused(j.Refused, cause, d.Health(), now)
	}
	switch {
	case p.check != NoCheck:
		d.checked(p, r, now)
	case j.Inconclusive, p.number < d.roundStart:
		d.Release(p, r.Unsent, now)
	case !failed || j.DataAtFault:
		d.succeed(p, r, now)
	case d.Overtook(p) && !r.Throttled && r.Hint == 0:
		d.Release(p, r.Unsent, now)
	default:
		d.fail(p, r, now)
	}
	d.spacing.follow(r, j, p.check, refusedAll, now)
	if j.Check && !d.cfg.Strict {
		d.evidence.checks.ask(r, now)
	}
	if r.Hint > 0 && (!r.Final || !d.cfg.Strict) {
		d.health.obey(r.Hint, now)
	}
}

// checked takes the result of a check. That it passed ends no pause: an overloaded
// backend takes one item, and must not be sent a backlog for that.
func (d *Destination) checked(p Permit, r *wire.Result, now time.Time) {
	if overturned := d.evidence.checks.ended(p.check, r, now); overturned != nil {
		d.evidence.ChangedItsMind(overturned.Firm(), now)
	}
	refused := r.Verdict != wire.Accepted && d.evidence.checks.next() != Canary // or the check is not over
	if refused && !d.health.Failing {
		failure := *r
		failure.Err = cmp.Or(d.health.Cause, r.Err) // the user is told what happened to the data
		d.health.isolated = 0
		d.fail(p, &failure, now)
	} else {
		d.Release(p, r.Unsent, now)
	}
	d.health.RefusesAll = refused && r.Reached() && d.health.Failing
}

func (d *Destination) succeed(p Permit, r *wire.Result, now time.Time) {
	d.health.succeed(p.ticket, now)
	d.newestSuccess = max(d.newestSuccess, p.number)
	if r.Verdict == wire.NotNow {
		d.pace.End(p.pace) // it may have been a timeout
	} else {
		d.pace.Served(p.pace, now)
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
		d.pace.TimedOut()
	case !d.health.Failing, throttled && r.Hint < longPause && d.health.Failures == 1:
	default:
		d.pace.Restart()
	}
}

// Release takes back the permit of a request that showed nothing of the backend.
func (d *Destination) Release(p Permit, unsent bool, now time.Time) {
	d.pace.End(p.pace)
	d.health.breaker.Report(p.ticket, circuit.Unknown, now)
	d.evidence.checks.inFlight = d.evidence.checks.inFlight && p.check == NoCheck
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
		d.health.PausedUntil, d.spacing.notBefore = now, now
		d.health.breaker.CutShort(now)
	}
}

// WaitAfter returns the wait, for its span, of a batch that has failed that
// often in a row and backs off for backoff.
func (d *Destination) WaitAfter(failures int, backoff time.Duration, now time.Time) record.Wait {
	wait := record.Wait{Curve: d.cfg.Policy.Delay(max(failures, d.health.Failures)), Chosen: backoff, Source: telemetry.WaitCurve}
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
