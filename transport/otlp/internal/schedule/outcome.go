package schedule

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/internal/classify"
	"github.com/holdfast/holdfast/transport/otlp/internal/ledger"
	"github.com/holdfast/holdfast/transport/otlp/internal/wire"
)

// An Outcome is what became of some of a batch's items. The zero value means
// that they wait to be sent again, without a backoff.
type Outcome struct {
	Delivered int
	Loss      ledger.Loss
	// GaveUp says how the scheduler came to give up the lost items. It is empty
	// for those that a partial success rejected.
	GaveUp telemetry.Outcome
	// Failures is the batch's number of failures in a row if it backs off, and
	// Backoff for how long.
	Failures int
	Backoff  time.Duration
}

// Complete applies a request's result to its parts, and returns an outcome for
// each. A batch that was dropped while it was being sent is left as it is.
func (s *Scheduler) Complete(parts []Part, r *wire.Result, now time.Time) []Outcome {
	outcomes, rejected := make([]Outcome, len(parts)), max(r.Rejected, 0)
	for i, part := range parts {
		b := part.Batch
		if b.Finished() {
			continue
		}
		b.state = Waiting
		switch r.Verdict {
		case classify.Accepted:
			// A partial success does not say whose items it rejects.
			share := min(rejected, int64(part.Items()))
			rejected -= share
			outcomes[i] = s.accept(part, int(share), r.Err)
		case classify.Retry:
			outcomes[i] = s.backOff(b, r.Err, now)
		default:
			outcomes[i] = s.refuse(part, r, len(parts) > 1)
		}
	}
	return outcomes
}

// Return makes the parts of a request that came to nothing wait again, with
// nothing held against them.
func (s *Scheduler) Return(parts []Part) []Outcome {
	for _, part := range parts {
		if !part.Batch.Finished() {
			part.Batch.state = Waiting
		}
	}
	return make([]Outcome, len(parts))
}

// Drop gives up what remains of b, even while it is being sent.
func (s *Scheduler) Drop(b *Batch, cause error) Outcome {
	return s.drop(b, b.Items, telemetry.OutcomeDropped, cause)
}

func (s *Scheduler) accept(part Part, rejected int, remark error) Outcome {
	o := Outcome{Delivered: s.settle(part.Batch, part.Hi) - rejected}
	if rejected > 0 {
		o.Loss = ledger.Rejected(rejected, record.Typed("rejected", remark))
	}
	return o
}

func (s *Scheduler) backOff(b *Batch, cause error, now time.Time) Outcome {
	s.lastFailed = b.place
	if b.failures++; s.cfg.Policy.Exhausted(b.failures) {
		return s.drop(b, b.Items, telemetry.OutcomeExhausted, fmt.Errorf("%w at attempt %d: %w", resilience.ErrExhausted, b.failures, cause))
	}
	delay := s.cfg.Policy.Delay(b.failures)
	b.notBefore, b.epoch = now.Add(delay), s.epoch
	return Outcome{Failures: b.failures, Backoff: delay}
}

// refuse handles the verdicts that end a request for good. Where it can, it
// sends less at a time, so that only the items at fault are lost.
func (s *Scheduler) refuse(part Part, r *wire.Result, shared bool) Outcome {
	b := part.Batch
	switch {
	case shared:
		b.alone = true
		return Outcome{}
	case r.Verdict == classify.TooLarge && s.cfg.Split && part.Items() > 1:
		b.cuts = append(b.cuts, (part.Lo+part.Hi)/2)
		return Outcome{}
	case r.Unsent:
		return s.drop(b, part.Hi, telemetry.OutcomeDropped, r.Err)
	}
	b.ending = Rejected
	return Outcome{Loss: ledger.Rejected(s.settle(b, part.Hi), r.Err), GaveUp: telemetry.OutcomePermanent}
}

func (s *Scheduler) drop(b *Batch, end int, how telemetry.Outcome, cause error) Outcome {
	b.ending = Dropped
	return Outcome{Loss: ledger.Dropped(s.settle(b, end), cause), GaveUp: how}
}

// settle marks the items of b up to end as done with, and returns their number.
func (s *Scheduler) settle(b *Batch, end int) (items int) {
	if items = b.settle(end); end == b.Items {
		s.finish(b)
	}
	return items
}
