package delivery

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/observe"
)

// accounts enters what becomes of items in the ledger and the metrics, and sees to it
// that someone hears of each loss. It is used under the lock.
type accounts struct {
	ledger  *ledger.Ledger
	counts  *observe.Counts
	reports *observe.Reports
	gaps    *gaps
	// watchers are given every loss, for the flushes that are going on.
	watchers []*ledger.Losses
	drops    []*DropCounter
}

func (a *accounts) delivered(items int) {
	a.ledger.Deliver(items)
	a.counts.Delivered(items)
}

func (a *accounts) resent(items int) {
	a.ledger.Resend(items)
	a.counts.Resent(items)
}

// lose counts a loss of queued items. It goes to caller, which are the losses that an
// export call will return, or to the error handler if that is nil.
func (a *accounts) lose(loss ledger.Loss, caller *ledger.Losses) {
	now := time.Now()
	total := loss.During(now, now)
	a.ledger.Lose(total)
	a.counts.Lost(total)
	for _, w := range a.watchers {
		w.Add(total)
	}
	if caller != nil {
		caller.Add(total)
	} else {
		a.reports.Lost(total)
	}
}

// loseUnqueued counts items that were lost before they could be queued.
func (a *accounts) loseUnqueued(loss ledger.Loss, caller *ledger.Losses, now time.Time) {
	if loss.Items > 0 {
		a.ledger.Take(loss.Items)
		a.lose(loss, caller)
		a.gaps.add(loss.During(now, now))
	}
}

// collectDrops enters what the counters hold.
func (a *accounts) collectDrops(now time.Time) {
	for _, c := range a.drops {
		a.loseUnqueued(c.take(), nil, now)
	}
}

// watch gives w the losses from now on, until unwatch.
func (a *accounts) watch(w *ledger.Losses) {
	a.collectDrops(time.Now())
	a.watchers = append(a.watchers, w)
}

func (a *accounts) unwatch(w *ledger.Losses) {
	a.collectDrops(time.Now())
	a.watchers = slices.DeleteFunc(a.watchers, func(other *ledger.Losses) bool { return other == w })
}
