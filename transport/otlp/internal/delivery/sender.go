package delivery

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/transport/otlp/internal/classify"
	"github.com/holdfast/holdfast/transport/otlp/internal/destination"
	"github.com/holdfast/holdfast/transport/otlp/internal/observe"
	"github.com/holdfast/holdfast/transport/otlp/internal/schedule"
	"github.com/holdfast/holdfast/transport/otlp/internal/wire"
)

// A sender starts the requests that the scheduler and the destination agree on,
// and gives each result to both. It is used under the lock, and each request
// has a goroutine.
type sender struct {
	cfg         *Config
	monitor     *monitor
	queue       *queue
	destination *destination.Destination
	tokens      tokenFetcher
	// completed hears of each request that was not canceled.
	completed func(*request, *wire.Result, time.Time)

	// life ends the requests when sending stops for good.
	life     context.Context
	inFlight []*request
}

// dispatch starts every request that may start, and returns when to look again.
// It returns zero if only a result or a new batch can change matters.
func (s *sender) dispatch(forFlush, limited bool, now time.Time) time.Time {
	for !s.queue.scheduler.Empty() {
		capacity := s.destination.Capacity(now)
		if !capacity.Open {
			return capacity.OpensAt
		}
		room := schedule.Room{Bytes: capacity.Bytes, Probe: capacity.Probe, LastSlot: capacity.LastSlot}
		first, readyAt := s.queue.scheduler.Next(room, now)
		if first == nil {
			return readyAt
		}
		if !s.limiterAllows(limited) {
			break
		}
		s.start(s.queue.scheduler.Start(first, room), forFlush, now)
	}
	return time.Time{}
}

// limiterAllows takes a token if one is needed, which is only for a backlog.
func (s *sender) limiterAllows(limited bool) bool {
	if limited && s.cfg.Limiter != nil && s.queue.scheduler.Behind() {
		return s.tokens.take(s.life)
	}
	s.tokens.discard()
	return true
}

func (s *sender) start(parts []schedule.Part, forFlush bool, now time.Time) {
	r := &request{permit: s.destination.Acquire(now), parts: parts, started: now, forFlush: forFlush}
	for _, part := range parts {
		b := s.queue.batches[part.Batch.ID]
		r.batches, r.spans = append(r.batches, b), append(r.spans, &b.spans)
		r.refs = append(r.refs, s.queue.store.Pin(b.entry))
	}
	s.queue.observer.Spans.RequestStarted(r.spans, now)
	s.queue.observer.Transitions(s.destination.TakeTransitions(), r.spans[0])

	ctx, cancel := context.WithTimeout(observe.RequestContext(s.life, r.spans), s.cfg.Destination.AttemptTimeout)
	r.cancel, s.inFlight = cancel, append(s.inFlight, r)
	go func() {
		result := r.send(ctx, s.cfg.Signal, s.destination)
		cancel()
		s.monitor.update(func(now time.Time) { s.complete(r, &result, now) })
	}()
}

func (s *sender) complete(r *request, result *wire.Result, now time.Time) {
	s.inFlight = slices.DeleteFunc(s.inFlight, func(other *request) bool { return other == r })
	canceled := r.canceled && result.Verdict == classify.Retry
	outcomes := s.apply(r, result, canceled, now)

	for i, b := range r.batches {
		s.queue.store.Unpin(&r.refs[i])
		s.queue.count(b, outcomes[i])
		var wait record.Wait
		if o := outcomes[i]; o.Failures > 0 {
			wait = s.destination.WaitAfter(o.Failures, o.Backoff, now)
		}
		s.queue.observer.Spans.AttemptEnded(&b.spans, observe.Attempt{Result: result, Items: r.parts[i].Items(), Wait: wait, First: i == 0}, now)
		s.queue.observer.Transitions(s.destination.TakeTransitions(), &b.spans)
		s.queue.retire(b, now)
	}
	if result.Verdict == classify.Accepted && result.Rejected <= 0 && result.Err != nil {
		s.queue.observer.Reports.Warn(fmt.Errorf("the collector accepted the data with a warning: %w", result.Err))
	}
	if result.Verdict == classify.Retry {
		s.queue.scheduler.FallBehind()
	}
	if !s.destination.Health().Failing {
		s.queue.scheduler.CatchUp(now)
	}
	if !canceled {
		s.completed(r, result, now)
	}
}

// apply gives a result to the destination and the scheduler.
func (s *sender) apply(r *request, result *wire.Result, canceled bool, now time.Time) []schedule.Outcome {
	scheduler := s.queue.scheduler
	if canceled {
		s.destination.Cancel(r.permit, now)
		return scheduler.Return(r.parts)
	}
	s.destination.Complete(r.permit, result, now)
	if result.Verdict == classify.TooLarge && len(r.parts) > 1 {
		s.destination.MergedTooMuch(r.size)
	}
	if r.unreadable == nil {
		return scheduler.Complete(r.parts, result, now)
	}
	outcomes := scheduler.Return(r.parts)
	if b := r.unreadable; !b.Finished() {
		outcomes[slices.Index(r.batches, b)] = scheduler.Drop(&b.Batch, result.Err)
	}
	return outcomes
}

// hurry ends every wait but the one that the backend asked for.
func (s *sender) hurry(now time.Time) {
	s.destination.Hurry(now)
	s.queue.scheduler.Hurry()
	s.queue.observer.Transitions(s.destination.TakeTransitions(), nil)
}

// cancelAll cancels the requests in flight. Their batches will wait again.
func (s *sender) cancelAll() {
	for _, r := range s.inFlight {
		r.canceled = true
		r.cancel()
	}
}

// idle reports whether the sender has no goroutine.
func (s *sender) idle() bool { return len(s.inFlight) == 0 && !s.tokens.fetching }
