package tcp

import (
	"context"
	"net"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/jitter"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

// skipsPerWait is how many PerConnection errors share one wait. A wait for each
// would let a backlog of dead connections hold up the live ones behind them.
const skipsPerWait = 16

// These pace a run of Unknown errors. It ends within 2 s if a wrapper has closed,
// and outlasts a full backlog of peers that are turned away, or 7,000 a second.
const (
	maxUnknowns     = 8192
	unknownsPerWait = 128
	unknownWait     = 10 * time.Millisecond
)

const (
	// quietPeriod is how long the wrapped Accept must wait for a client, without
	// failing, for a run of failures to be over.
	quietPeriod = 500 * time.Millisecond
	// carryPeriod is how long the count of such a run is kept. Some listeners fail
	// slowly, or only when a client arrives, and they must still give up.
	carryPeriod = 10 * time.Second
)

// backoffState tracks the failures since the last successful accept. It is
// guarded by Listener.acceptLock.
type backoffState struct {
	failures int           // that count toward giving up
	skips    int           // PerConnection errors
	unknowns int           // Unknown errors, since blocked last reached quietPeriod
	blocked  time.Duration // spent in the wrapped Accept during those
	due      time.Time     // attempts before this time do not count toward giving up
	resume   time.Time     // the end of the present wait
	quiet    time.Duration // spent in the wrapped Accept since it last failed
	ended    bool          // Accept has returned an error, and none has succeeded since
	fatal    bool          // that error was no GaveUpError
	call     *record.Call

	// carried is the count of failures when the last quiet period ended a run. A
	// failure before carriedUntil continues that count.
	carried      int
	carriedUntil time.Time
}

func (s *backoffState) active() bool {
	return s.failures > 0 || s.skips > 0 || s.unknowns > 0 || s.ended
}

func (s *backoffState) endCall(outcome telemetry.Outcome, err error) {
	if call := s.call; call != nil {
		s.call = nil
		call.End(outcome, err, time.Time{})
	}
}

// attempt calls the wrapped Accept. During a run of failures it also watches for
// the quiet period, since on an idle server no connection comes to end the run.
func (l *Listener) attempt(began time.Time) (net.Conn, error) {
	s := &l.backoff
	if !s.active() {
		return l.inner.Accept()
	}
	// The timer may use the backoff state, because this goroutine holds
	// acceptLock and leaves the state alone until the timer is done.
	done := make(chan struct{})
	timer := time.AfterFunc(quietPeriod-s.quiet, func() {
		defer close(done)
		failures := s.failures
		l.succeeded(began)
		s.carried, s.carriedUntil = failures, time.Now().Add(carryPeriod-quietPeriod)
	})
	defer func() {
		if timer.Stop() {
			s.quiet += time.Since(began) // for a loop that polls with short deadlines
		} else {
			<-done
		}
	}()
	return l.inner.Accept()
}

// succeeded resets the backoff, if there is one.
func (l *Listener) succeeded(began time.Time) {
	s := &l.backoff
	s.carried = 0
	if !s.active() {
		return
	}
	*s = backoffState{call: s.call}
	l.setStatus(telemetry.StateHealthy, nil)
	if s.call != nil {
		l.recordAttempt(began, record.Result{})
		s.endCall(telemetry.OutcomeOK, nil)
	}
}

// failed counts err and sets the next wait. It returns nil if Accept is to try again.
func (l *Listener) failed(err error, began time.Time) error {
	s := &l.backoff
	if s.carried > 0 && time.Now().Before(s.carriedUntil) {
		s.failures = s.carried
	}
	if s.blocked += s.quiet; s.blocked >= quietPeriod {
		s.unknowns, s.blocked = 0, 0 // it waits for peers, so it is open
	}
	s.quiet, s.carried = 0, 0
	var wait record.Wait
	switch class := l.classify(err); {
	case class == PerConnection:
		s.resume = time.Time{}
		if s.skips++; s.skips%skipsPerWait == 0 {
			wait = l.waitAfter(s.skips / skipsPerWait)
			s.resume = time.Now().Add(wait.Chosen)
		}
	case class == Unknown && s.fatal:
		return err // to the next caller, without another run
	case class == Unknown && s.unknowns+1 < maxUnknowns:
		s.resume = time.Time{}
		if s.unknowns++; s.unknowns%unknownsPerWait == 0 {
			wait = record.Wait{Curve: unknownWait, Chosen: unknownWait, Source: telemetry.WaitCurve}
			s.resume = time.Now().Add(unknownWait)
		} else if s.unknowns > skipsPerWait {
			return nil // too many for a span each
		}
	case class != Shortage:
		l.finish(telemetry.StateFailing, telemetry.OutcomePermanent, began, err, err)
		s.fatal = true
		return err
	case began.Before(s.due):
		// This attempt was made early because a connection closed. It does not
		// count toward giving up, or delay the next one that does.
		s.resume = s.due
	default:
		if s.failures++; l.policy.Exhausted(s.failures) {
			gaveUp := &GaveUpError{Failures: s.failures, Err: err}
			l.gaveUp.Store(gaveUp)
			l.finish(telemetry.StateGaveUp, telemetry.OutcomeExhausted, began, err, gaveUp)
			return gaveUp
		}
		wait = l.waitAfter(s.failures)
		s.due = time.Now().Add(wait.Chosen)
		s.resume = s.due
	}

	// A few PerConnection or Unknown errors do not make the listener's status failing.
	if s.failures > 0 || wait.Chosen > 0 {
		l.setStatus(telemetry.StateFailing, err)
	}
	l.recordAttempt(began, record.Result{Err: err, Wait: wait})
	return nil
}

// waitAfter returns the wait that follows the nth failure in a row.
func (l *Listener) waitAfter(n int) record.Wait {
	delay := l.policy.Delay(n)
	wait := record.Wait{Curve: delay, Chosen: delay, Source: telemetry.WaitCurve}
	if l.jitter {
		wait.Chosen = jitter.Add(delay, delay)
	}
	return wait
}

// finish stops retrying. last is the error of the last attempt, and final is the
// one that Accept returns.
func (l *Listener) finish(state telemetry.State, outcome telemetry.Outcome, began time.Time, last, final error) {
	l.final.Store(&final)
	l.backoff.resume = time.Time{}
	l.setStatus(state, last)
	l.recordAttempt(began, record.Result{Err: last})
	l.backoff.endCall(outcome, final)
	l.backoff = backoffState{ended: true}
}

// recordAttempt records an attempt once it is over, so that one which a Close
// or a deadline interrupts leaves no span.
func (l *Listener) recordAttempt(began time.Time, result record.Result) {
	s := &l.backoff
	limit, limited := l.policy.MaxAttempts()
	if s.call == nil {
		// Accept may have blocked for hours before it failed, which is no part of
		// the outage.
		began = time.Now()
		call := &record.Call{Source: &l.source, MaxAttempts: limit}
		call.Begin(context.Background(), began)
		s.call = call
	}
	if limited {
		result.Attributes = []attribute.KeyValue{telemetry.RemainingKey.Int(limit - s.failures)}
	}
	s.call.BeginAttempt(began)
	s.call.EndAttempt(&result)
}
