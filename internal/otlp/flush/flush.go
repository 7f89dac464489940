// Package flush is the rule by which ForceFlush and Shutdown go on, wait or stop. It has no
// clock and no lock.
//
// A flush tries until its patience passes without progress, and waits for a pause that the
// backend asks for if there is time. A spool changes nothing, because its disk may vanish
// with the process.
package flush

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/times"
)

const (
	// usualPatience is the time that the official exporters give an export with its retries.
	// A program that has no backend at all should not wait that long at every exit.
	usualPatience, unreachablePatience = 10 * time.Second, 5 * time.Second
	// A try on a new connection needs this many of the backend's usual latencies, for the
	// handshakes and the request, and at least shortestTry.
	latenciesPerTry = 4
	shortestTry     = 200 * time.Millisecond
)

// ErrNoProgress means that a flush has used up its patience.
var ErrNoProgress = errors.New("no progress")

// Facts are what the rule goes by.
type Facts struct {
	Now time.Time
	// Pending says that batches which the flush waits for are unfinished.
	Pending bool
	// DeferredAt is when a retryable response last had data deferred or kept it from a fair try,
	// if any data still is deferred.
	DeferredAt time.Time
	// Interrupted is the error of a context that has ended, or the like.
	Interrupted error

	// Unreachable says that every attempt to connect has failed.
	Unreachable bool
	// FailingSince is zero if the backend is not failing.
	FailingSince time.Time
	// HintEnds is the end of the pause that the backend last asked for.
	HintEnds time.Time
	// Latency is how long its answers have lately taken.
	Latency time.Duration
	// HasSpare says that another destination could be tried.
	HasSpare bool
	InFlight []Request
}

// A Request is one that is in flight.
type Request struct {
	Started time.Time
	// MayBeStale says that its connection may have died without a sign.
	MayBeStale bool
	// Overtaken says that this is its data's first try, and a later request was accepted.
	Overtaken bool
	// ForFlush says that a flush was waiting when it started.
	ForFlush bool
}

func (f *Facts) tryTime() time.Duration { return max(latenciesPerTry*f.Latency, shortestTry) }

// Action is what a flush does next.
type Action uint8

const (
	// Done means that every batch is finished.
	Done Action = iota
	// Stop means giving up, for Step.Reason.
	Stop
	// Hurry means ending every wait but the backend's, and asking again.
	Hurry
	// Resend means canceling the request at Step.Request in Facts.InFlight, so that its data
	// goes again on a new connection, and asking again.
	Resend
	// Redial means doing that to all requests, turning to a spare destination if there is
	// one, and asking again.
	Redial
	// Wait means asking again when something changes, or at Step.Until.
	Wait
)

// A Step is the rule's answer.
type Step struct {
	Action  Action
	Until   time.Time
	Request int
	Reason  error
}

// A Flush is one ForceFlush or Shutdown. Set its exported fields, and call Begin and then
// Next until it ends.
type Flush struct {
	// Patience is how long it goes on without progress, or zero for the default.
	Patience time.Duration
	// Final says that it is Shutdown's.
	Final bool
	// Deadline is zero if it has none. ToDeadline says that this replaces the default patience.
	Deadline   time.Time
	ToDeadline bool

	began, quietSince, nextTry time.Time
	// onlyTry, unless it is zero, is the time from which one failed request ends the flush,
	// and failedTry is when the latest to fail began.
	onlyTry, failedTry time.Time
	// lastTried says that the last try has begun. If patience had run out, lastTryEnds is set.
	lastTried   bool
	lastTryEnds time.Time
}

// Begin starts the flush.
func (f *Flush) Begin(facts Facts) {
	now := facts.Now
	f.began, f.quietSince, f.nextTry, f.failedTry = now, now, now, time.Time{}
	if !f.Final && !facts.FailingSince.IsZero() && now.Sub(facts.FailingSince) >= f.patience(&facts) {
		f.onlyTry = now // so that an outage does not slow every call of a function
	}
}

// Continue counts the time that another flush has just waited for the same batches, as the
// SDK's log processor makes one do before Shutdown.
func (f *Flush) Continue(before *Flush) { f.quietSince = before.quietSince }

// Progressed notes that a batch which the flush waits for was answered.
func (f *Flush) Progressed(now time.Time) {
	f.quietSince, f.onlyTry, f.lastTried, f.lastTryEnds = now, time.Time{}, false, time.Time{}
}

// TryFailed notes the failure of a request that began at that time.
func (f *Flush) TryFailed(began time.Time) { f.failedTry = began }

func (f *Flush) patience(facts *Facts) time.Duration {
	if facts.Unreachable {
		return cmp.Or(f.Patience, unreachablePatience)
	}
	return cmp.Or(f.Patience, usualPatience)
}

// GiveUp returns when patience runs out, if there has been no progress since that time. It
// counts from the end of a pause that the deadline leaves time for.
func (f *Flush) GiveUp(since time.Time, facts Facts) time.Time {
	if f.ToDeadline && f.Patience == 0 {
		return f.Deadline
	}
	if facts.HintEnds.Before(f.Deadline) {
		since = times.Later(since, facts.HintEnds)
	}
	return since.Add(f.patience(&facts))
}

// Next returns what to do.
func (f *Flush) Next(facts Facts) Step {
	now, patience := facts.Now, f.patience(&facts)
	giveUp, paused := times.Later(f.GiveUp(f.quietSince, facts), f.lastTryEnds), now.Before(facts.HintEnds)
	// A limit on the program's rate lets a canary pass, and so has data deferred that is not at fault.
	mayPass := f.Final && facts.DeferredAt.After(f.began.Add(-patience))
	switch failed := !f.onlyTry.IsZero() && !f.failedTry.Before(f.onlyTry); {
	case !facts.Pending && !mayPass:
		return Step{Action: Done}
	case facts.Interrupted != nil:
		return stop(facts.Interrupted)
	case failed && !f.lastTried:
		return stop(errors.New("the last try failed"))
	case paused && len(facts.InFlight) == 0 && !facts.HintEnds.Before(cmp.Or(f.Deadline, giveUp)):
		return stop(fmt.Errorf("the collector asked for a pause of %v more", facts.HintEnds.Sub(now).Round(time.Millisecond)))
	case failed && !paused, f.lastTried && !now.Before(giveUp):
		return stop(fmt.Errorf("%w in %v", ErrNoProgress, patience))
	case paused:
		f.nextTry = facts.HintEnds
	}

	until := giveUp
	if !f.lastTried {
		if until = f.lastTryAt(giveUp, &facts); !now.Before(until) {
			return f.lastTry(giveUp, &facts)
		}
	}
	for i, r := range facts.InFlight {
		if at, ok := f.hangsAt(r, &facts); ok && !now.Before(at) {
			return Step{Action: Resend, Request: i}
		} else if ok {
			until = times.Earliest(until, at)
		}
	}
	if !now.Before(f.nextTry) {
		// The backend may be restarting along with the program, so the curve is too slow.
		f.nextTry = now.Add(min(max(patience/5, time.Millisecond), time.Second))
		return Step{Action: Hurry}
	}
	return Step{Action: Wait, Until: times.Earliest(until, f.nextTry)}
}

// lastTryAt returns the end of patience, or the latest that the deadline allows. Any sooner,
// the last try could cost a slow backend's answer.
func (f *Flush) lastTryAt(giveUp time.Time, facts *Facts) time.Time {
	if f.Deadline.IsZero() {
		return giveUp
	}
	needed := facts.tryTime()
	if facts.HasSpare { // whose latency is unknown
		needed = max(needed, f.Deadline.Sub(f.began)/5)
	}
	return times.Earliest(giveUp, f.Deadline.Add(-needed))
}

// lastTry gives up on silent connections, and ends any backoff.
func (f *Flush) lastTry(giveUp time.Time, facts *Facts) Step {
	now, patience := facts.Now, f.patience(facts)
	if f.lastTried = true; !now.Before(giveUp) {
		f.onlyTry, f.lastTryEnds = now, now.Add(min(max(facts.tryTime(), patience/10), patience))
	}
	if !now.Before(facts.HintEnds) {
		f.nextTry = now
	}
	for _, r := range facts.InFlight {
		if (r.MayBeStale || facts.HasSpare) && now.Sub(r.Started) >= facts.tryTime() {
			return Step{Action: Redial}
		}
	}
	return f.Next(*facts)
}

// hangsAt returns when to send r again, if there is a reason to think that it hangs: others
// succeed, or it is a probe from before the flush.
func (f *Flush) hangsAt(r Request, facts *Facts) (time.Time, bool) {
	// If flushes canceled each other's probes, a slow backend might never answer.
	oldProbe := !facts.FailingSince.IsZero() && r.Started.Before(f.began) && (f.Final || !r.ForFlush)
	return r.Started.Add(max(f.patience(facts)/5, facts.tryTime())), r.Overtaken || oldProbe
}

func stop(reason error) Step { return Step{Action: Stop, Reason: reason} }
