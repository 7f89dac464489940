package delivery

import (
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
)

// quietPeriod is the least time between two reports of one kind.
const quietPeriod = 30 * time.Second

// notices holds what the error handler has yet to hear.
type notices struct {
	losses  losses
	warning error
	// outageSince is the start of the outage that was reported, if it lasts.
	outageSince time.Time

	nextOutage, nextLoss, nextWarning time.Time
}

// warn reports err, unless another warning was reported lately.
func (p *Pipeline) warn(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notices.warning = err
	p.pump(time.Now())
}

// publish hands the reports and the counts that are due to a worker, and
// returns when more will be due. Losses are summed up meanwhile, never skipped.
func (p *Pipeline) publish(now time.Time) (next time.Time) {
	p.publishCounts()
	if p.reports.overloaded() {
		return now.Add(quietPeriod)
	}
	n, g, noun := &p.notices, &p.gate, p.cfg.Signal.Noun
	switch reported := !n.outageSince.IsZero(); {
	case reported && !g.failing():
		p.report(p.named(fmt.Errorf("delivery resumed after %v, with %d %s queued",
			g.since.Sub(n.outageSince).Round(time.Millisecond), p.items().Queued, noun)))
		n.outageSince = time.Time{}
	case reported || !g.failing():
	case now.Before(n.nextOutage):
		next = n.nextOutage
	default:
		p.report(p.named(fmt.Errorf("delivery is failing: %w", g.cause)))
		n.outageSince, n.nextOutage = g.since, now.Add(quietPeriod)
	}

	switch {
	case !n.losses.any():
	case now.Before(n.nextLoss) && !p.stopped:
		next = earliest(next, n.nextLoss)
	default:
		p.report(p.named(n.losses.err(noun)))
		n.losses, n.nextLoss = losses{}, now.Add(quietPeriod)
	}

	if n.warning != nil && !now.Before(n.nextWarning) {
		p.report(n.warning)
		n.nextWarning = now.Add(quietPeriod)
	}
	n.warning = nil
	return next
}

func (p *Pipeline) report(err error) {
	p.reports.post(func() { otel.Handle(err) })
}

func (p *Pipeline) publishCounts() {
	b := &p.books
	if b.publishing || b.newlyDelivered == 0 && len(b.newlyLost) == 0 {
		return
	}
	b.publishing = true
	p.reports.post(func() {
		p.mu.Lock()
		delivered, lost := b.newlyDelivered, b.newlyLost
		b.newlyDelivered, b.newlyLost, b.publishing = 0, nil, false
		p.mu.Unlock()
		p.metrics.Exported(delivered, "")
		for _, l := range lost {
			p.metrics.Exported(l.items, l.errorType)
		}
	})
}
