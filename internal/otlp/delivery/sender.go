package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
)

// A sender starts the requests that the scheduler and a destination agree on,
// and gives each result to both. It is used under the lock, and each request
// has a goroutine.
type sender struct {
	monitor      *monitor
	queue        *queue
	scheduler    *schedule.Scheduler
	destinations *backend.Group
	router       *router
	gaps         *gaps
	spans        *observe.Spans
	reports      *observe.Reports
	files        *store.Files
	signal       *encode.Signal
	policy       resilience.Retry
	flightLimit  *FlightLimit
	canaries     *canarySender
	tokens       tokenFetcher
	// completed hears of each request, but for those that were canceled, and
	// failed probes while another destination works.
	completed func(*request, *wire.Result, *schedule.Completion, time.Time)

	// life ends the requests when sending stops for good.
	life     context.Context
	inFlight []*request
	// diskFaults counts the spool's failed reads in a row. Sending pauses for
	// them on the policy's curve, until diskPause.
	diskFaults int
	diskPause  time.Time
	// resumes is what dispatch last returned.
	resumes time.Time
}

// dispatch starts every request that may start, and returns when to look again.
// It returns zero if only a result or a new batch can change matters.
func (s *sender) dispatch(forFlush bool, now time.Time) time.Time {
	s.resumes = s.startAll(forFlush, now)
	return s.resumes
}

func (s *sender) startAll(forFlush bool, now time.Time) time.Time {
	if now.Before(s.diskPause) {
		return s.diskPause
	}
	s.flightLimit.starting.Lock()
	defer s.flightLimit.starting.Unlock()
	for mayProbe := true; !s.scheduler.Idle(); {
		if !s.flightLimit.allows(len(s.inFlight) == 0) {
			return now.Add(noticeWithin) // the request that makes room may be another pipeline's
		}
		route, ok, again := s.destinations.Route(mayProbe, now)
		if !ok {
			return again
		}
		switch choice, ok, readyAt := s.scheduler.Next(route.Room, forFlush, now); {
		case route.Room.Check == backend.Canary:
			s.canaries.start(route, now)
		case !ok && route.Room.Check == backend.StandIn:
			route.To.SkipCheck()
		case !ok:
			return readyAt
		case route.Standby && choice.Suspect(): // whose refusal would keep that destination down
			mayProbe = false
		case !choice.Urgent && !s.limiterAllows(forFlush):
			return time.Time{}
		default:
			s.start(s.scheduler.Start(choice, route.Room, forFlush, now), route, forFlush, now)
		}
	}
	s.destinations.SkipChecks() // which no data needs any longer
	return time.Time{}
}

// limiterAllows takes a token if one is needed, which is only for a backlog that
// no flush is waiting for.
func (s *sender) limiterAllows(forFlush bool) bool {
	return s.tokens.allows(s.life, !forFlush && s.scheduler.Behind())
}

func (s *sender) start(planned schedule.Request, route backend.Route, forFlush bool, now time.Time) {
	r := &request{Request: planned, route: route, permit: s.destinations.Acquire(route, planned.Size.Bytes, now), forFlush: forFlush}
	r.wantsResource = s.gaps.wantsResource()
	for _, part := range r.Parts {
		b := part.Batch.Value.(*batch)
		r.batches, r.spans = append(r.batches, b), append(r.spans, &b.spans)
		r.refs = append(r.refs, s.queue.pin(b))
	}
	s.flightLimit.add(r, 1)
	s.spans.RequestStarted(r.spans, now)
	s.router.transitions(route, r.spans[0])

	ctx := r.context(s.life)
	s.inFlight = append(s.inFlight, r)
	go func() {
		result := r.send(ctx, s.signal, s.files)
		r.cancel()
		s.monitor.update(func(now time.Time) { s.complete(r, &result, now) })
	}()
}

func (s *sender) complete(r *request, result *wire.Result, now time.Time) {
	s.inFlight = slices.DeleteFunc(s.inFlight, func(other *request) bool { return other == r })
	s.flightLimit.add(r, -1)
	for i, at := range r.times {
		r.batches[i].Time = cmp.Or(at, r.batches[i].Born)
	}
	c, counts := s.apply(r, result, now)
	outcomes := c.Outcomes
	s.gaps.SeeOldResource(r.resource)

	for i, b := range r.batches {
		s.queue.unpin(&r.refs[i])
		s.queue.count(b, outcomes[i])
		if result.Verdict != wire.Accepted {
			b.call.failed(outcomes[i], result)
		}
		var wait record.Wait
		if o := outcomes[i]; o.Failures > 0 {
			wait = r.route.To.WaitAfter(o.Failures, o.Backoff, now)
		}
		s.spans.AttemptEnded(&b.spans, observe.Attempt{
			Err: result.Failure(), Unsent: result.Unsent, Attributes: result.Attributes,
			Destination: r.route.Index, Items: r.Parts[i].Items(), Wait: wait,
		}, now)
		s.router.transitions(r.route, &b.spans)
		s.queue.retire(b, now)
	}
	s.report(r, result, &c)
	s.router.review(r.route, result, r.spans[0], now)
	if counts {
		s.completed(r, result, &c, now)
	}
}

// report tells the error handler what a request has shown.
func (s *sender) report(r *request, result *wire.Result, c *schedule.Completion) {
	switch noun := s.signal.Noun; {
	case result.Verdict == wire.Accepted && result.Rejected <= 0 && result.Err != nil:
		s.reports.Warn("remark", fmt.Errorf("the collector accepted the data with a warning: %w", result.Err))
	case c.LearnedLimit:
		limit := r.route.To.Limit()
		s.reports.Warn("limit", fmt.Errorf("the backend refuses large requests, so each now has at most %d %s and %d bytes: %w", limit.Items, noun, limit.Bytes, result.Err))
	case c.Outcomes[0].Deferred > 0:
		items, _, _ := s.scheduler.Deferred()
		s.reports.Warn("deferred", fmt.Errorf("%d %s are deferred, because the backend refuses them and takes other data: %w", items, noun, result.Err))
	}
}

// apply gives a result to the scheduler and the destination. It counts unless it says
// nothing of the data's fate.
func (s *sender) apply(r *request, result *wire.Result, now time.Time) (c schedule.Completion, counts bool) {
	to := r.route.To
	switch {
	case r.unread != nil:
		to.Release(r.permit, true, now)
		c.Outcomes, counts = s.scheduler.Return(&r.Request, result), true
		c.Outcomes[slices.Index(r.batches, r.unread)] = s.readFailed(r.unread, result.Err, now)
	case result.Err == errTooEarly: //nolint:errorlint // under the lock, no method of the program's errors may be called
		to.Release(r.permit, true, now)
		c.Outcomes = s.scheduler.Return(&r.Request, result)
	case r.interrupted(result):
		to.Cancel(r.permit, now)
		c.Outcomes = s.scheduler.Return(&r.Request, result)
	case r.route.Failed(result):
		to.Complete(r.permit, result, backend.Judgment{}, now)
		c.Outcomes = s.scheduler.Return(&r.Request, result)
	default:
		s.diskFaults = 0
		c, counts = s.scheduler.Complete(&r.Request, result, now), true
		to.Complete(r.permit, result, c.Judgment, now)
	}
	return c, counts
}

// readFailed handles a batch that the spool could not read, which is no fault of
// the backend's.
func (s *sender) readFailed(b *batch, err error, now time.Time) (o schedule.Outcome) {
	switch {
	case b.Finished():
	case errors.Is(err, store.ErrUnreadable):
		o = s.scheduler.Drop(&b.Batch, err)
	case errors.Is(err, store.ErrSlowDisk): // no pause, since what is in memory can go meanwhile
		s.scheduler.SendAlone(&b.Batch)
	default:
		s.diskFaults++
		s.diskPause = now.Add(s.policy.Delay(s.diskFaults))
		s.scheduler.Postpone(&b.Batch, s.diskFaults, now)
		s.reports.Warn("read", err)
	}
	return o
}

// hurry ends every wait but the one that the backend asked for.
func (s *sender) hurry(now time.Time) {
	s.diskPause = now
	s.router.hurry(now)
}

// redial cancels the requests in flight, so that they go again on a new
// connection, to a spare destination if there is one.
func (s *sender) redial(now time.Time) {
	s.cancelAll()
	s.router.abandon(now)
}

// cancelAll cancels the requests in flight.
func (s *sender) cancelAll() {
	for _, r := range s.inFlight {
		r.abort()
	}
}

// awaited returns the requests in flight that have not been canceled.
func (s *sender) awaited() []*request {
	return slices.DeleteFunc(slices.Clone(s.inFlight), func(r *request) bool { return r.canceled })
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
