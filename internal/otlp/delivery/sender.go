package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
)

// errWebPage is only a warning, since a receiver that mislabels its answers would
// otherwise be sent the same data for ever.
var errWebPage = errors.New("the backend answered with a web page, which counts as delivered; if it is no OTLP endpoint, the data is lost")

// A sender starts the requests that the scheduler and a destination agree on,
// and gives each result to both. It is used under the lock, and each request
// has a goroutine.
type sender struct {
	cfg          *Config
	monitor      *monitor
	queue        *queue
	destinations *backend.Group
	tokens       tokenFetcher
	// completed hears of each request, but for those that were canceled, and
	// failed probes while another destination works.
	completed func(*request, *wire.Result, time.Time)

	// life ends the requests when sending stops for good.
	life     context.Context
	inFlight []*request
	// diskFaults counts the spool's failed reads in a row. Sending pauses for
	// them on the policy's curve, until diskPause.
	diskFaults int
	diskPause  time.Time
}

// dispatch starts every request that may start, and returns when to look again.
// It returns zero if only a result or a new batch can change matters.
func (s *sender) dispatch(forFlush bool, now time.Time) time.Time {
	if now.Before(s.diskPause) {
		return s.diskPause
	}
	s.cfg.FlightLimit.lock()
	defer s.cfg.FlightLimit.unlock()
	for !s.queue.scheduler.Empty() {
		if !s.cfg.FlightLimit.allows(len(s.inFlight) == 0) {
			return now.Add(flightRetry)
		}
		route, ok, again := s.destinations.Route(now)
		if !ok {
			return again
		}
		choice, ok, readyAt := s.queue.scheduler.Next(route.Room, now)
		if !ok {
			return readyAt
		}
		if !choice.Urgent && !s.limiterAllows(forFlush) {
			break
		}
		s.start(s.queue.scheduler.Start(choice, route.Room, now), route, forFlush, now)
	}
	return time.Time{}
}

// limiterAllows takes a token if one is needed, which is only for a backlog that
// no flush is waiting for.
func (s *sender) limiterAllows(forFlush bool) bool {
	if !forFlush && s.cfg.Limiter != nil && s.queue.scheduler.Behind() {
		return s.tokens.take(s.life)
	}
	s.tokens.discard()
	return true
}

func (s *sender) start(planned schedule.Request, route backend.Route, forFlush bool, now time.Time) {
	r := &request{Request: planned, route: route, permit: route.Acquire(planned.Bytes, now), forFlush: forFlush}
	r.wantsResource = !s.queue.gaps.off && s.queue.gaps.LacksResource()
	for _, part := range r.Parts {
		b := part.Batch.Value.(*batch)
		r.batches, r.spans = append(r.batches, b), append(r.spans, &b.spans)
		r.refs = append(r.refs, s.queue.store.Pin(b.entry))
	}
	s.cfg.FlightLimit.add(r, 1)
	s.queue.observer.Spans.RequestStarted(r.spans, now)
	s.queue.observer.Transitions(route.Index, route.To.TakeTransitions(), r.spans[0])

	ctx, cancel := context.WithDeadline(observe.RequestContext(s.life, r.spans), r.permit.TimesOut)
	r.cancel, s.inFlight = cancel, append(s.inFlight, r)
	go func() {
		result := r.send(ctx, s.cfg.Signal, s.queue.store.Syncer)
		cancel()
		s.monitor.update(func(now time.Time) { s.complete(r, &result, now) })
	}()
}

func (s *sender) complete(r *request, result *wire.Result, now time.Time) {
	s.inFlight = slices.DeleteFunc(s.inFlight, func(other *request) bool { return other == r })
	s.cfg.FlightLimit.add(r, -1)
	canceled := r.canceled && result.Verdict == wire.NotNow && result.Hint == 0
	before := r.route.To.Health()
	outcomes := s.apply(r, result, canceled, now)
	s.queue.gaps.SeeOldResource(r.resource)
	s.noteRefusal(r, outcomes, before, now)

	for i, b := range r.batches {
		s.queue.store.Unpin(&r.refs[i])
		s.queue.count(b, outcomes[i])
		var wait record.Wait
		if o := outcomes[i]; o.Failures > 0 {
			wait = r.route.To.WaitAfter(o.Failures, o.Backoff, now)
		}
		s.queue.observer.Spans.AttemptEnded(&b.spans, observe.Attempt{
			Result: result, Destination: r.route.Index, Items: r.Parts[i].Items(), Wait: wait,
		}, now)
		s.queue.observer.Transitions(r.route.Index, r.route.To.TakeTransitions(), &b.spans)
		s.queue.retire(b, now)
	}
	if result.Verdict == wire.Accepted && result.Rejected <= 0 && result.Err != nil {
		s.queue.observer.Reports.Warn(fmt.Errorf("the collector accepted the data with a warning: %w", result.Err))
	}
	if result.WebPage {
		s.queue.observer.Reports.Warn(errWebPage)
	}
	s.review(r.route, result, r.spans[0], now)
	if !canceled && !r.route.Failed(result) {
		s.completed(r, result, now)
	}
}

// noteRefusal notes whether the destination kept any of the program's data, or
// rejected it all.
func (s *sender) noteRefusal(r *request, outcomes []schedule.Outcome, before backend.Health, now time.Time) {
	refusals := &s.queue.observer.Refusals[r.route.Index]
	var cause error
	for i, o := range outcomes {
		switch {
		case r.batches[i].Background:
		case o.Delivered > 0:
			refusals.Delivered(now)
			return
		case errors.Is(o.Loss.Kind, ledger.ErrRejected):
			cause = o.Loss.Cause
		}
	}
	if cause != nil {
		refusals.Refused(r.batches[0].ID, cause, before, now)
	}
}

// review acts on what a result has shown of the destinations. cause is the
// request's first batch, if it had any.
func (s *sender) review(route backend.Route, result *wire.Result, cause *observe.Batch, now time.Time) {
	if sw, ok := s.destinations.Update(route, result, now); ok {
		s.switched(sw, cause, now)
	}
	if s.destinations.Health().Failing {
		s.queue.scheduler.Outage(now)
	} else {
		s.queue.scheduler.CatchUp(now)
	}
}

// apply gives a result to the scheduler and the destination.
func (s *sender) apply(r *request, result *wire.Result, canceled bool, now time.Time) []schedule.Outcome {
	switch {
	case r.unread != nil:
		r.route.To.Release(r.permit, true, now)
		outcomes := s.queue.scheduler.Return(&r.Request, result)
		outcomes[slices.Index(r.batches, r.unread)] = s.readFailed(r.unread, result.Err, now)
		return outcomes
	case canceled:
		r.route.To.Cancel(r.permit, now)
		return s.queue.scheduler.Return(&r.Request, result)
	case r.route.Failed(result):
		r.route.To.Complete(r.permit, result, false, now)
		return s.queue.scheduler.Return(&r.Request, result)
	}
	s.diskFaults = 0
	outcomes, dataToBlame := s.queue.scheduler.Complete(&r.Request, result, now)
	r.route.To.Complete(r.permit, result, dataToBlame, now)
	return outcomes
}

// readFailed handles a batch that the spool could not read, which is no fault of
// the backend's.
func (s *sender) readFailed(b *batch, err error, now time.Time) (o schedule.Outcome) {
	switch {
	case b.Finished():
	case errors.Is(err, store.ErrUnreadable):
		o = s.queue.scheduler.Drop(&b.Batch, err)
	default:
		s.diskFaults++
		s.diskPause = now.Add(s.cfg.Schedule.Policy.Delay(s.diskFaults))
		s.queue.scheduler.Postpone(&b.Batch, s.diskFaults, now)
		s.queue.observer.Reports.Warn(err)
	}
	return o
}

// hurry ends every wait but the one that the backend asked for.
func (s *sender) hurry(now time.Time) {
	s.diskPause = now
	s.queue.scheduler.Hurry()
	for i, d := range s.destinations.Usable {
		d.Hurry(now)
		s.queue.observer.Transitions(i, d.TakeTransitions(), nil)
	}
}

// switched sends the backlog to another destination at once.
func (s *sender) switched(sw backend.Switch, cause *observe.Batch, now time.Time) {
	s.queue.observer.Switched(sw, cause, now)
	s.queue.scheduler.Hurry()
	if sw.Reason != backend.Recovered {
		s.destinations.Active().ExpectBacklog()
	}
}

// redial cancels the requests in flight, so that they go again on a new
// connection, to a spare destination if there is one.
func (s *sender) redial(now time.Time) {
	s.cancelAll()
	if sw, ok := s.destinations.Abandon(now); ok {
		s.switched(sw, nil, now)
	}
}

// cancelAll cancels the requests in flight. Their batches will wait again.
func (s *sender) cancelAll() {
	for _, r := range s.inFlight {
		r.canceled = true
		r.cancel()
	}
}

// waitingSince returns when the oldest request in flight started, or zero.
func (s *sender) waitingSince() time.Time {
	if len(s.inFlight) == 0 {
		return time.Time{}
	}
	return s.inFlight[0].permit.Started
}

// idle reports whether the sender has no goroutine.
func (s *sender) idle() bool { return len(s.inFlight) == 0 && !s.tokens.fetching }
