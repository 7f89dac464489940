package schedule

import (
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// A settler takes items out of the scheduler for good. Its exported methods are the
// Scheduler's.
type settler struct {
	line      *line
	deferrals *deferrals
	search    *search
}

// Drop gives up what remains of b, even while it is being sent.
func (s settler) Drop(b *Batch, cause error) Outcome {
	o := Outcome{GaveUp: telemetry.OutcomeDropped, Settled: s.Withdraw(b)}
	o.Loss = ledger.Dropped(o.Settled.Items(), cause)
	return o
}

// Withdraw forgets b, and returns the items that were not settled.
func (s settler) Withdraw(b *Batch) Ranges {
	left := slices.Clone(b.inLine)
	s.take(b, Range{Hi: b.Items})
	for len(b.deferred) > 0 {
		left.Add(deferralAt(b.deferred[0]).Range)
		s.deferrals.remove(b.deferred[0])
	}
	return left
}

// take removes items from the line, which ends their run of failures and any search for their fault.
func (s settler) take(b *Batch, items Range) {
	s.line.take(b, items)
	if b.run, b.maxItems = nil, 0; s.search.batch == b {
		s.search.stop()
	}
}

// deliver settles a part that was accepted, but for that many of its items.
func (o *Outcome) deliver(part Part, rejected int, remark error) {
	o.Settled, o.Delivered = Ranges{part.Range}, part.Items()-rejected
	if rejected > 0 {
		o.Loss = ledger.Rejected(rejected, record.Typed("rejected", remark))
	}
}

// reject settles items that the backend has refused for good, or that cannot be sent.
func (o *Outcome) reject(items Range, result *wire.Result, cause error) {
	o.Settled, o.GaveUp, o.Loss = Ranges{items}, telemetry.OutcomePermanent, ledger.Rejected(items.Hi-items.Lo, cause)
	if result.Unsent {
		o.GaveUp, o.Loss.Kind = telemetry.OutcomeDropped, ledger.ErrDropped
	}
}

// exhaust settles items that may be tried no more. They count as rejected only if the
// backend has blamed them.
func (o *Outcome) exhaust(items Ranges, result *wire.Result, attempts int) {
	o.Settled, o.GaveUp = items, telemetry.OutcomeExhausted
	o.Loss = ledger.Dropped(items.Items(), fmt.Errorf("%w at attempt %d: %w", resilience.ErrExhausted, attempts, result.Err))
	if result.Verdict == wire.BadData {
		o.GaveUp, o.Loss = telemetry.OutcomePermanent, ledger.Rejected(items.Items(), result.Err)
	}
}

// markStored notes that the backend may have stored the part, and counts the items that
// it may have stored before.
func (o *Outcome) markStored(part Part) {
	b := part.Batch
	o.Resent += part.Items() - Ranges{part.Range}.Without(b.maybeStored).Items()
	b.maybeStored.Add(part.Range)
}
