package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// grace bounds the wait for user code that ought to be quick: a span
// processor, an error handler, or an HTTP client whose request was canceled.
const grace = time.Second

// triesPerFlush is the least number of tries that fit in a flush's patience,
// in case the collector is restarting along with us.
const triesPerFlush = 5

// A flush waits for the batches that were queued when it began.
type flush struct {
	upTo               uint64
	progressed, failed bool
	losses             losses
	final              bool      // it is Shutdown's
	deadline           time.Time // zero if there is none
	// watchdog runs while a span processor is handing over, and stalled says
	// that it fired.
	watchdog *time.Timer
	stalled  bool
}

// waitsOut reports whether the flush waits for a pause until then, however
// long that is.
func (f *flush) waitsOut(hintEnds time.Time) bool { return f.final && hintEnds.Before(f.deadline) }

// A Feed has a span processor hand over what it holds. Without a queue that
// takes as long as delivery does, so ctx ends when the flush should.
type Feed func(ctx context.Context)

// Flush calls feed, if it is not nil. Then it sends the backlog without the usual waits. The error counts
// what was lost meanwhile and what remains.
func (p *Pipeline) Flush(ctx context.Context, feed Feed) error {
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return nil
	}
	f := p.beginFlush(ctx, feed, false)
	var remains error
	if reason := p.drain(ctx, f); reason != nil {
		remains = fmt.Errorf("%d %s %w: %w", p.items().Queued, p.cfg.Signal.Noun, ErrQueued, reason)
	}
	err := p.endFlush(f, remains)
	p.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	for _, w := range []*worker{&p.removals, &p.spans, &p.reports} {
		if !w.overloaded() {
			w.catchUp(ctx)
		}
	}
	return err
}

// beginFlush unlocks while feed runs.
func (p *Pipeline) beginFlush(ctx context.Context, feed Feed, final bool) *flush {
	f := &flush{final: final}
	f.deadline, _ = ctx.Deadline()
	p.flushes = append(p.flushes, f)
	if feed != nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		f.watchdog = time.AfterFunc(p.feedPatience(f), cancel)
		p.mu.Unlock()
		feed(ctx)
		p.mu.Lock()
		f.stalled, f.watchdog = !f.watchdog.Stop(), nil
	}
	f.upTo = p.queue.lastID
	return f
}

func (p *Pipeline) feedPatience(f *flush) time.Duration {
	if f.waitsOut(p.gate.hintEnds) {
		return max(time.Until(p.gate.hintEnds), 0) + p.cfg.FlushPatience
	}
	return p.cfg.FlushPatience
}

func (p *Pipeline) endFlush(f *flush, more error) error {
	p.flushes = slices.DeleteFunc(p.flushes, func(other *flush) bool { return other == f })
	return p.named(errors.Join(f.losses.err(p.cfg.Signal.Noun), more))
}

func (p *Pipeline) tellFlushes(landed *flight, b *batch, r *Result) {
	failed := r.Verdict == Retry || r.Verdict == Denied
	for _, f := range p.flushes {
		if f.watchdog != nil && (!failed || r.Hint > 0 && f.waitsOut(p.gate.hintEnds)) {
			f.watchdog.Reset(p.feedPatience(f))
		}
		switch {
		case failed:
			f.failed = f.failed || landed.forFlush // an earlier try is not the flush's one
		case b.id <= f.upTo:
			f.progressed = true
		}
	}
}

// drain waits until the batches of f are finished, or returns why it stopped.
// It unlocks while it waits.
func (p *Pipeline) drain(ctx context.Context, f *flush) error {
	final := f.final
	// What is on disk is safe, so one failed try is enough for it.
	safe := p.spool != nil && p.queue.memory.used == 0
	patience := p.cfg.FlushPatience
	if safe && final {
		patience = min(patience, grace)
	}
	now := time.Now()
	giveUp, nextTry := now.Add(patience), now
	if f.stalled && p.cfg.NoQueue {
		giveUp = now // the feed has used up the patience
	}
	oneTry := safe || p.gate.failing() && now.Sub(p.gate.since) >= patience
	if !safe || !final {
		p.recallHung(now, final)
	}

	for ; p.queue.holdsUpTo(f.upTo); now = time.Now() {
		if f.progressed {
			f.progressed, f.failed, oneTry, giveUp = false, false, safe, now.Add(patience)
		}
		hintEnds := p.gate.hintEnds
		if now.Before(hintEnds) {
			nextTry = hintEnds
			switch inTime := f.deadline.IsZero() || hintEnds.Before(f.deadline); {
			case f.waitsOut(hintEnds) && !safe:
				f.failed, giveUp = false, hintEnds.Add(patience)
			case len(p.flights) == 0 && (!inTime || !hintEnds.Before(giveUp) || safe && final):
				return p.because(fmt.Errorf("the collector asked for a pause of %v more", hintEnds.Sub(now).Round(time.Millisecond)))
			}
		}
		switch {
		case p.stopped:
			return ErrShutdown
		case ctx.Err() != nil:
			return p.because(ctx.Err())
		case oneTry && f.failed:
			return p.because(errors.New("the last try failed"))
		case !now.Before(giveUp):
			return p.because(fmt.Errorf("no progress in %v", patience))
		case !now.Before(nextTry):
			nextTry = now.Add(max(patience/triesPerFlush, time.Millisecond))
			p.hurry(now)
			continue
		}
		p.await(ctx, earliest(giveUp, nextTry))
	}
	return nil
}

// recallHung cancels the requests in flight if one seems to hang, since they
// would keep a flush from trying a collector that has come back. Only Shutdown
// recalls what an earlier flush sent, or frequent flushes could keep a slow
// collector from ever answering.
func (p *Pipeline) recallHung(now time.Time, final bool) {
	patience := p.cfg.FlushPatience
	hangs := func(f *flight) bool {
		switch age := now.Sub(f.start); {
		case f.forFlush && !final:
			return false
		case p.gate.failing():
			return age >= patience/triesPerFlush
		default: // one that will time out soon enough may yet be answered
			return age >= patience && p.cfg.AttemptTimeout-age >= patience
		}
	}
	if slices.ContainsFunc(p.flights, hangs) {
		for _, f := range p.flights {
			f.recalled = true
			f.cancel()
		}
	}
}

// hurry cuts every wait short but the server's.
func (p *Pipeline) hurry(now time.Time) {
	p.gate.hurry(now)
	p.queue.epoch++
	p.recordTransitions(nil)
	p.pump(now)
}

// because adds the destination's latest failure to the reason for stopping.
func (p *Pipeline) because(reason error) error {
	if p.gate.cause == nil {
		return reason
	}
	return fmt.Errorf("%w: %w", reason, p.gate.cause)
}
