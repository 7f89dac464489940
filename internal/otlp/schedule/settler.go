package schedule

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// A settler decides what becomes of batches once they have been sent, or must be
// given up. Its exported methods are the Scheduler's.
type settler struct {
	cfg    *Config
	blame  *blame
	picker *picker
}

// An Outcome is what became of one part of a request. The zero value means that
// it waits to be sent again, without a backoff.
type Outcome struct {
	Delivered int
	Loss      ledger.Loss
	// GaveUp says how the scheduler came to give up the lost items. It is empty
	// for those that a partial success rejected.
	GaveUp telemetry.Outcome
	// Resent counts items that the backend may now have stored twice.
	Resent int
	// Failures is the batch's number of failures in a row if it backs off, and
	// Backoff for how long.
	Failures int
	Backoff  time.Duration
}

// Complete applies a request's result, and returns an outcome for each part. It
// also reports whether a failure is, or may well be, the data's fault and not the
// backend's. A batch that was dropped while it was being sent is left as it is.
func (s *settler) Complete(r *Request, result *wire.Result, now time.Time) (outcomes []Outcome, dataToBlame bool) {
	outcomes = s.Return(r, result)
	first, rejected := r.Parts[0].Batch, max(result.Rejected, 0)
	// A backend that cannot be reached, or that asks for less, has not looked at the data.
	aboutData := !result.Throttled && result.Hint == 0 && !result.Unsent && (!result.NoAnswer || result.MaybeStored)
	suspect := aboutData && s.suspects(first)
	failsAlone := suspect && s.blame.failsAlone(&first.retry.history)

	for i, part := range r.Parts {
		switch o := &outcomes[i]; {
		case part.Batch.Finished():
		case result.Verdict == wire.Accepted:
			// A partial success does not say whose items it rejects.
			share := min(rejected, int64(part.Items()))
			rejected -= share
			s.accept(r, part, int(share), result.Err, now, o)
		case result.Verdict.Retryable():
			s.backOff(r, part, result, suspect, now, o)
		default:
			s.refuse(r, part, result, o)
		}
	}
	if r.probe && result.Verdict.Failed() && !suspect {
		s.blame.backendFails()
	}
	switch {
	case !result.Verdict.Retryable():
		return outcomes, r.shared() // its batches go again one by one, and count then
	case r.probe && !r.control && aboutData && first.retry != nil:
		return outcomes, s.picker.planControl(first, result, now.Sub(r.started), now)
	}
	return outcomes, failsAlone
}

// Return makes the batches of a request wait again, with nothing held against
// them.
func (s *settler) Return(r *Request, result *wire.Result) []Outcome {
	if r.mayHang {
		s.picker.hanging--
	}
	outcomes := make([]Outcome, len(r.Parts))
	stored := result.MaybeStored || result.Verdict == wire.Accepted || result.Verdict == wire.PartlyStored
	for i, part := range r.Parts {
		b := part.Batch
		if stored {
			outcomes[i].Resent = max(min(part.Hi, b.maybeStored)-part.Lo, 0)
			b.maybeStored = max(b.maybeStored, part.Hi)
		}
		if !b.Finished() {
			b.state = Waiting
		}
	}
	return outcomes
}

// Postpone makes a waiting batch back off for a fault on this side, which costs
// it none of its tries. That fault has come that many times in a row.
func (s *settler) Postpone(b *Batch, times int, now time.Time) {
	if b.retry == nil {
		b.retry = &retry{since: now}
	}
	b.maxGroup, b.retry.notBefore, b.retry.epoch = 1, now.Add(s.cfg.Policy.Delay(times+1)), s.picker.epoch
}

// Drop gives up what remains of b, even while it is being sent.
func (s *settler) Drop(b *Batch, cause error) (o Outcome) {
	s.lose(b, b.Items, Dropped, telemetry.OutcomeDropped, cause, &o)
	return o
}

// suspects reports whether other data has been accepted since b began to fail.
// Where order matters that must be younger data, since older data goes first anyway.
func (s *settler) suspects(b *Batch) bool {
	return b.retry != nil && s.blame.suspects(&b.retry.history) && (s.cfg.Order == AnyOrder || b.ID < s.picker.newestAccepted)
}

func (s *settler) accept(r *Request, part Part, rejected int, remark error, now time.Time, o *Outcome) {
	b := part.Batch
	s.blame.accepted(r.number, b.retry != nil && b.retry.history.unclear, now)
	s.picker.newestAccepted = max(s.picker.newestAccepted, b.ID)
	if r.probe {
		s.picker.epoch++ // ends every backoff: the backend is back, and the oldest should go before anything younger
	}
	o.Delivered = s.settle(b, part.Hi) - rejected
	if rejected > 0 {
		o.Loss = ledger.Rejected(rejected, record.Typed("rejected", remark))
	}
}

func (s *settler) backOff(r *Request, part Part, result *wire.Result, suspect bool, now time.Time, o *Outcome) {
	b := part.Batch
	s.picker.lastFailed = b.place
	if b.retry == nil {
		b.retry = &retry{since: now}
	}
	run := b.retry
	run.failures, run.timedOut = run.failures+1, result.TimedOut
	if !r.shared() {
		run.alone++
	}
	step, guilty := run.failures, false
	switch unclear := result.Verdict == wire.Unclear; {
	case r.shared() && result.TimedOut && s.cfg.Order != StrictOrder:
		b.maxGroup = 1 // narrowing down a batch that hangs would cost a timeout for each step
	case r.shared() && (unclear || run.failures > 2):
		b.maxGroup = (len(r.Parts) + 3) / 4 // in case one of them is the cause
	case !r.shared() && unclear:
		run.history.unclear = true
		if suspect {
			guilty = s.blame.strike(&run.history, s.picker.batches.Len(), now)
			if s.blame.fewAreFailing() {
				step = run.history.tries // the curve starts again, or finding out would take longer
			}
		}
	}
	s.blame.failed(&run.history)

	switch {
	case guilty:
		cause := fmt.Errorf("it failed %d times while other data was accepted: %w", run.failures, result.Err)
		s.lose(b, part.Hi, Rejected, telemetry.OutcomePermanent, cause, o)
	case s.cfg.Policy.Exhausted(run.failures):
		cause := fmt.Errorf("%w at attempt %d: %w", resilience.ErrExhausted, run.failures, result.Err)
		s.lose(b, b.Items, Dropped, telemetry.OutcomeExhausted, cause, o)
	default:
		o.Failures, o.Backoff = step, s.cfg.Policy.Delay(step)
		run.notBefore, run.epoch = now.Add(o.Backoff), s.picker.epoch
	}
}

// refuse handles the verdicts that end a request for good. Where it can, it
// sends less at a time, so that only the items at fault are lost.
func (s *settler) refuse(r *Request, part Part, result *wire.Result, o *Outcome) {
	switch b, tooLarge := part.Batch, result.Verdict == wire.TooLarge; {
	case r.shared() && tooLarge:
		b.maxGroup = (len(r.Parts) + 1) / 2
	case r.shared() && result.Verdict != wire.PartlyStored:
		b.maxGroup = 1
		if s.cfg.Order != AnyOrder && result.Verdict == wire.BadData {
			b.maybeStored = part.Hi // backends for logs and metrics may keep the good part
		}
	case tooLarge && r.Divisible:
		b.cuts = append(b.cuts, (part.Lo+part.Hi)/2)
	case result.Unsent:
		s.lose(b, part.Hi, Dropped, telemetry.OutcomeDropped, result.Err, o)
	default:
		s.lose(b, part.Hi, Rejected, telemetry.OutcomePermanent, result.Err, o)
	}
}

// lose gives up the items of b up to end, as Rejected or Dropped.
func (s *settler) lose(b *Batch, end int, ending State, how telemetry.Outcome, cause error, o *Outcome) {
	b.ending, o.GaveUp = ending, how
	o.Loss = ledger.Dropped(s.settle(b, end), cause)
	if ending == Rejected {
		o.Loss.Kind = ledger.ErrRejected
	}
}

// settle marks the items of b up to end as done with, and returns their number.
func (s *settler) settle(b *Batch, end int) (items int) {
	items = b.settle(end)
	if end == b.Items {
		s.picker.remove(b)
		b.state = b.ending
	}
	return items
}
