package delivery

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
)

// land applies a request's result to the gate and to its batches.
func (p *Pipeline) land(f *flight, r *Result, now time.Time) {
	p.flights = slices.DeleteFunc(p.flights, func(other *flight) bool { return other == f })
	// A request that we canceled says nothing about the collector.
	interrupted := (p.stopped || f.recalled) && r.Verdict == Retry
	if interrupted {
		p.gate.withdraw(f.pass, now)
	} else {
		p.gate.report(f.pass, r, now)
	}
	if r.Verdict == Retry {
		p.behind = true
		p.releaseCallers()
	}
	if r.Verdict == Delivered && r.Rejected <= 0 && r.Err != nil {
		p.notices.warning = p.named(fmt.Errorf("the collector accepted the data with a warning: %w", r.Err))
	}
	if r.Verdict == TooLarge && len(f.parts) > 1 {
		p.mergeBytes = min(p.mergeBytes, f.size/2)
	}

	rejected := max(r.Rejected, 0)
	for i, part := range f.parts {
		b := part.batch
		b.flying, b.onDisk = false, b.onDisk && !part.removed
		var wait record.Wait
		switch {
		case b.finished() || interrupted:
		case r.Verdict == Delivered:
			share := min(rejected, int64(part.hi-part.lo))
			rejected -= share
			p.accept(part, int(share), r.Err)
		case r.Verdict == Retry:
			wait = p.backOff(part, r.Err, now)
		default:
			p.refuse(f, part, r)
		}
		p.recordLanding(f, i, r, wait, now)
		if b.finished() {
			p.recordEnd(b, now) // abandon left this to us
		} else if b.settled == b.items {
			p.finish(b, now)
		}
		if !interrupted {
			p.tellFlushes(f, b, r)
		}
	}

	if p.behind && !p.gate.failing() {
		next, _ := p.queue.next(now, false, false)
		p.behind = next != nil
	}
}

func (p *Pipeline) accept(part part, rejected int, remark error) {
	b := part.batch
	p.books.deliver(part.hi - part.lo - rejected)
	if rejected > 0 {
		b.lost += rejected
		p.lose(b.caller, rejected, ErrRejected, record.Typed("rejected", remark))
	}
	b.advance()
}

// backOff returns the wait before the part's next attempt, if it has one.
func (p *Pipeline) backOff(part part, cause error, now time.Time) record.Wait {
	b := part.batch
	p.queue.lastFailed = b.place
	if b.failures++; p.cfg.Policy.Exhausted(b.failures) {
		p.giveUp(b, b.items, telemetry.OutcomeExhausted, ErrDropped,
			fmt.Errorf("%w at attempt %d: %w", resilience.ErrExhausted, b.failures, cause))
		return record.Wait{}
	}
	delay := p.cfg.Policy.Delay(b.failures)
	b.notBefore, b.epoch = now.Add(delay), p.queue.epoch
	wait := record.Wait{Curve: p.cfg.Policy.Delay(max(b.failures, p.gate.streak)), Chosen: delay, Source: telemetry.WaitCurve}
	if pause := p.gate.opensAt.Sub(now); pause >= delay {
		wait.Chosen, wait.Source = pause, p.gate.closedBy
	}
	return wait
}

// refuse handles the verdicts that end a request for good. Where it can, it
// narrows the blame instead of losing the innocent.
func (p *Pipeline) refuse(f *flight, part part, r *Result) {
	b := part.batch
	switch {
	case f.unreadable == b:
		b.onDisk = false // not ours to remove
		p.giveUp(b, b.items, telemetry.OutcomeDropped, ErrDropped, r.Err)
	case len(f.parts) > 1:
		b.alone = true
	case r.Verdict == TooLarge && p.cfg.Split && part.hi-part.lo > 1:
		b.cuts = append(b.cuts, (part.lo+part.hi)/2)
	case r.Unsent:
		p.giveUp(b, part.hi, telemetry.OutcomeDropped, ErrDropped, r.Err)
	default:
		p.giveUp(b, part.hi, telemetry.OutcomePermanent, ErrRejected, r.Err)
	}
}

// giveUp loses the unsettled items of b up to end.
func (p *Pipeline) giveUp(b *batch, end int, outcome telemetry.Outcome, kind, cause error) {
	b.lost += end - b.settled
	p.lose(b.caller, end-b.settled, kind, cause)
	b.outcome, b.cause = outcome, fmt.Errorf("%w: %w", kind, cause)
	for b.settled < end {
		b.advance()
	}
}

// abandon drops what remains of b.
func (p *Pipeline) abandon(b *batch, cause error, now time.Time) {
	p.giveUp(b, b.items, telemetry.OutcomeDropped, ErrDropped, cause)
	p.finish(b, now)
}

// finish takes b, all of whose items are in the books, out of the queue.
func (p *Pipeline) finish(b *batch, now time.Time) {
	if b.onDisk {
		p.unstore(b.file())
	}
	if !b.flying && !b.writing {
		encode.Recycle(b.data)
	}
	p.queue.remove(b)
	if b.caller != nil && b.caller.finished != nil {
		close(b.caller.finished)
	}
	if !b.flying {
		p.recordEnd(b, now)
	}
}
