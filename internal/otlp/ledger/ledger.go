// Package ledger counts what became of every item that an exporter took, and
// keeps the reasons for loss.
package ledger

import (
	"slices"
	"sync/atomic"

	"github.com/holdfast/holdfast/telemetry"
)

// A Ledger keeps each item taken in exactly one of four counts. The zero value
// is empty. Only Expect and ExpectLoss are safe for concurrent use.
type Ledger struct {
	taken, delivered, queued, resent int64
	lost                             Losses
	expected, expectedLoss           atomic.Int64
}

// Expect counts items as queued while a processor still holds them. When the
// processor hands them over, call it again with the negative number.
func (l *Ledger) Expect(items int) { l.expected.Add(int64(items)) }

// ExpectLoss counts items as dropped before their cause is entered. Before Lose is
// given them, call it again with the negative number.
func (l *Ledger) ExpectLoss(items int) { l.expectedLoss.Add(int64(items)) }

// Take counts new items as queued.
func (l *Ledger) Take(items int) {
	l.taken += int64(items)
	l.queued += int64(items)
}

// Find counts as queued the items that were found in a spool.
func (l *Ledger) Find(items int) { l.queued += int64(items) }

// Taken returns the total that Take was given.
func (l *Ledger) Taken() int64 { return l.taken }

// Deliver counts queued items as delivered.
func (l *Ledger) Deliver(items int) {
	l.queued -= int64(items)
	l.delivered += int64(items)
}

// Resend counts items that were sent again after an answer was lost.
func (l *Ledger) Resend(items int) { l.resent += int64(items) }

// Lose counts queued items as rejected or dropped.
func (l *Ledger) Lose(t Total) {
	l.queued -= t.Items
	l.lost.Add(t)
}

// Counts returns the counts.
func (l *Ledger) Counts() telemetry.Items {
	return telemetry.Items{
		Delivered: l.delivered,
		Rejected:  l.lost.ofKind(true).Items,
		Dropped:   l.lost.ofKind(false).Items + l.expectedLoss.Load(),
		Queued:    l.queued + l.expected.Load(),
		Resent:    l.resent,
	}
}

// Lost returns a copy of the losses so far.
func (l *Ledger) Lost() Losses { return slices.Clone(l.lost) }
