// Package flush is the rule by which ForceFlush and Shutdown go on, wait or
// stop. It is made of pure functions, and knows nothing of locks or timers.
package flush

import (
	"errors"
	"fmt"
	"time"
)

const (
	// triesPerFlush is the least number of tries that fit in a flush's patience,
	// in case the backend is restarting along with the program.
	triesPerFlush = 5
	// A try on a new connection is given this many of the backend's usual
	// latencies, for the handshakes and the request, and at least shortestTry.
	latenciesPerTry = 4
	shortestTry     = 200 * time.Millisecond
)

// Flush is what is fixed about one flush.
type Flush struct {
	// Patience is how long it goes on without progress.
	Patience time.Duration
	// Final says that it is Shutdown's.
	Final bool
	// Deadline is its context's, or zero.
	Deadline time.Time
}

// Facts are what the rule goes by.
type Facts struct {
	Now time.Time
	// Pending says that batches which the flush waits for are unfinished, and
	// Durable that all of the queue is on disk.
	Pending, Durable bool
	// Progressed says that one of those batches was answered since the last
	// step, and Failed that a request which began during the flush failed.
	Progressed, Failed bool
	// Interrupted is the error of a context that has ended, or the like.
	Interrupted error

	// FailingSince is zero if the backend is not failing, and Hanging says that
	// its latest failure was a timeout.
	FailingSince time.Time
	Hanging      bool
	// HintEnds is the end of the pause that the backend last asked for.
	HintEnds time.Time
	// Latency is how long its answers have lately taken.
	Latency time.Duration

	InFlight int
	// MayBeStale says that a request in flight may be on a connection that has
	// died without a sign, or that another destination could be tried.
	MayBeStale bool
}

// tryTime returns the time to give one try, out of a budget.
func (f Facts) tryTime(budget time.Duration) time.Duration {
	return max(budget/triesPerFlush, latenciesPerTry*f.Latency, shortestTry)
}

// State is what the rule remembers from one step to the next.
type State struct {
	Flush
	durable, oneTry, failed bool
	giveUp, nextTry         time.Time
	// redialAt, if not zero, is when a new connection gets a last try of tryTime:
	// as patience runs out, or as late as the deadline allows.
	redialAt time.Time
	tryTime  time.Duration
}

// Action is what a flush does next.
type Action uint8

const (
	// Done means that every batch is finished.
	Done Action = iota
	// Stop means giving up, for Step.Reason.
	Stop
	// Hurry means ending every wait but the backend's, and asking again.
	Hurry
	// Redial means canceling the requests in flight, so that they go again on a
	// new connection, and asking again.
	Redial
	// Wait means asking again when something changes, or at Step.Until.
	Wait
)

// A Step is the rule's answer.
type Step struct {
	Action Action
	Until  time.Time
	Reason error
}

// Begin returns the first state. Waited is how long flushes just before this one
// waited in vain: Shutdown does not wait that time again, but still has one try.
// If patience was usedUp while a processor handed over its items, the flush
// stops at once.
func Begin(f Flush, facts Facts, waited time.Duration, usedUp bool) State {
	now := facts.Now
	s := State{Flush: f, durable: facts.Durable, nextTry: now}
	budget, oneTry := f.Patience, min(f.Patience, facts.tryTime(f.Patience))
	switch {
	case usedUp:
		budget = 0
	case f.Final && facts.Durable && facts.Hanging:
		budget = oneTry
	case f.Final:
		budget = max(budget-waited, oneTry)
	}
	s.giveUp = now.Add(budget)
	// One failed try is enough if nothing can be lost, or if the backend has
	// been failing for longer than the flush would wait.
	s.oneTry = s.durable || f.Final && waited >= f.Patience || !facts.FailingSince.IsZero() && now.Sub(facts.FailingSince) >= f.Patience

	available := budget
	if !f.Deadline.IsZero() {
		available = min(budget, f.Deadline.Sub(now))
	}
	s.tryTime = facts.tryTime(available)
	if budget == f.Patience && s.tryTime <= available/2 {
		s.redialAt = s.giveUp
		if !f.Deadline.IsZero() {
			s.redialAt = earlier(s.redialAt, f.Deadline.Add(-s.tryTime))
		}
	}
	return s
}

// Next returns the next state and what to do.
func Next(s State, facts Facts) (State, Step) {
	now, hintEnds := facts.Now, facts.HintEnds
	if !facts.Pending {
		return s, Step{Action: Done}
	}
	s.failed = s.failed || facts.Failed
	if facts.Progressed {
		s.failed, s.oneTry, s.giveUp, s.redialAt = false, s.durable, now.Add(s.Patience), time.Time{}
	}
	if now.Before(hintEnds) {
		s.nextTry, s.redialAt = hintEnds, time.Time{}
		inTime := hintEnds.Before(s.giveUp) && (s.Deadline.IsZero() || hintEnds.Before(s.Deadline))
		switch {
		case s.WaitsOut(hintEnds) && !s.durable:
			s.failed, s.giveUp = false, hintEnds.Add(s.Patience)
		case facts.InFlight == 0 && (!inTime || s.durable && s.Final):
			return s, stop(fmt.Errorf("the collector asked for a pause of %v more", hintEnds.Sub(now).Round(time.Millisecond)))
		}
	}
	redials := !s.redialAt.IsZero() && facts.MayBeStale
	switch {
	case facts.Interrupted != nil:
		return s, stop(facts.Interrupted)
	case s.oneTry && s.failed:
		return s, stop(errors.New("the last try failed"))
	case redials && !now.Before(s.redialAt):
		s.redialAt, s.giveUp = time.Time{}, now.Add(max(s.giveUp.Sub(now), s.tryTime))
		return s, Step{Action: Redial}
	case !now.Before(s.giveUp):
		return s, stop(fmt.Errorf("no progress in %v", s.Patience))
	case !now.Before(s.nextTry):
		s.nextTry = now.Add(max(s.Patience/triesPerFlush, time.Millisecond))
		return s, Step{Action: Hurry}
	}
	until := earlier(s.giveUp, s.nextTry)
	if redials {
		until = earlier(until, s.redialAt)
	}
	return s, Step{Action: Wait, Until: until}
}

func stop(reason error) Step { return Step{Action: Stop, Reason: reason} }

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// WaitsOut reports whether the flush waits for a pause that the backend asked
// for, however long that is. Only Shutdown does, and only within its deadline.
func (f Flush) WaitsOut(hintEnds time.Time) bool { return f.Final && hintEnds.Before(f.Deadline) }

// FeedPatience returns how long a processor may go on handing over its items
// without progress.
func (f Flush) FeedPatience(hintEnds, now time.Time) time.Duration {
	if f.WaitsOut(hintEnds) {
		return max(hintEnds.Sub(now), 0) + f.Patience
	}
	return f.Patience
}

// Request describes a request that was in flight when a flush began.
type Request struct {
	Started, TimesOut time.Time
	// ForFlush says that an earlier flush was waiting when it started.
	ForFlush bool
}

// Hangs reports whether r should be canceled, because it would keep the flush
// from trying a backend that has come back.
func (f Flush) Hangs(r Request, facts Facts) bool {
	switch age := facts.Now.Sub(r.Started); {
	case facts.Durable && f.Final:
		return false // it may yet be answered, and nothing is lost if it is not
	case r.ForFlush && !f.Final:
		return false // or frequent flushes could keep a slow backend from ever answering
	case !facts.FailingSince.IsZero():
		return age >= f.Patience/triesPerFlush
	default: // one that will time out soon enough may yet be answered
		return age >= f.Patience && r.TimesOut.Sub(facts.Now) >= f.Patience
	}
}
