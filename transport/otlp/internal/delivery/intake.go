package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/transport/otlp/internal/encode"
)

// Export takes a batch. While the destination is healthy it waits for the
// answer. The error says what was lost of this batch before it returned, or
// that the batch could not be spooled.
func (p *Pipeline) Export(ctx context.Context, payload encode.Payload) error {
	return p.take(ctx, payload, false)
}

// Expect counts an item that a span processor has taken as queued.
func (p *Pipeline) Expect() { p.expected.Add(1) }

// HandOver takes a batch of expected items without waiting for the answer,
// unless there is no queue. Until Shutdown its problems are reported, not
// returned, because a span processor would pass every one of them on.
func (p *Pipeline) HandOver(ctx context.Context, payload encode.Payload) error {
	err := p.take(ctx, payload, true)
	if errors.Is(err, ErrNotSpooled) {
		p.warn(err)
		return nil
	}
	return err
}

// Drop counts items that were lost before they could be queued, and reports
// the loss.
func (p *Pipeline) Drop(items int, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropUnqueued(nil, items, cause)
	p.pump(time.Now())
}

func (p *Pipeline) take(ctx context.Context, payload encode.Payload, handedOver bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if items := payload.Items + payload.Skipped; handedOver {
		p.expected.Add(-int64(items))
		if p.closed { // the processor has outlived its exporter
			p.dropUnqueued(nil, items, ErrShutdown)
		}
	}
	if p.closed {
		return p.named(ErrShutdown)
	}
	now := time.Now()
	c := &caller{returnsLosses: !handedOver}
	if payload.Skipped > 0 {
		p.dropUnqueued(c, payload.Skipped, record.Typed(TypeEncoding, payload.WhySkipped))
	}
	b := p.admit(payload, now)
	if b == nil {
		p.pump(now)
		return p.named(c.losses.err(p.cfg.Signal.Noun))
	}
	b.caller = c
	p.callers++
	if p.shouldWait(b, handedOver) {
		c.finished = make(chan struct{})
	}
	p.pump(now)
	if c.finished != nil {
		p.waitForAnswer(ctx, b)
	}
	err := p.leave(b)
	p.callers--
	return p.named(errors.Join(c.losses.err(p.cfg.Signal.Noun), err))
}

// admit queues payload. It returns nil if that leaves nothing to send.
func (p *Pipeline) admit(payload encode.Payload, now time.Time) *batch {
	if own := p.queue.own; own.used+int64(payload.OwnBytes) > own.limit {
		p.dropUnqueued(nil, payload.OwnItems, errOwnSpansFull)
		payload = encode.Payload{Data: payload.Data[:len(payload.Data)-payload.OwnBytes], Items: payload.Items - payload.OwnItems}
	}
	if payload.Items == 0 {
		return nil
	}
	b := &batch{
		id: p.queue.lastID + 1, born: now,
		items: payload.Items, size: len(payload.Data), data: payload.Data, ownBytes: payload.OwnBytes,
	}
	p.queue.push(b)
	p.books.Queued += int64(b.items)
	return b
}

func (p *Pipeline) shouldWait(b *batch, handedOver bool) bool {
	if b.ownOnly() {
		return false // the caller may be the worker that ends our spans
	}
	return p.cfg.NoQueue || !handedOver && !p.behind && !p.gate.failing()
}

// waitForAnswer unlocks until b is finished or its caller should stop waiting.
// Without a queue, that is the end of b.
func (p *Pipeline) waitForAnswer(ctx context.Context, b *batch) {
	limit, trouble, finished := p.cfg.AnswerWait, p.trouble, b.caller.finished
	if p.cfg.NoQueue {
		limit, trouble = p.cfg.AttemptTimeout, nil
	}
	p.mu.Unlock()
	timer := time.NewTimer(limit)
	var reason error
	select {
	case <-finished:
	case <-trouble:
	case <-p.life.Done():
		reason = ErrShutdown
	case <-ctx.Done():
		reason = ctx.Err()
	case <-timer.C:
		reason = errNoAnswer
	}
	timer.Stop()
	p.mu.Lock()

	switch {
	case b.finished():
	case p.cfg.NoQueue:
		p.abandon(b, p.because(reason), time.Now())
	case errors.Is(reason, errNoAnswer):
		p.behind = true
	}
}

// leave makes b the queue's to keep, because its export call is returning.
func (p *Pipeline) leave(b *batch) (err error) {
	if !b.finished() && p.spool != nil && !b.ownOnly() {
		if err = p.store(b); err != nil {
			err = fmt.Errorf("%d %s are kept in memory but %w: %w", b.items, p.cfg.Signal.Noun, ErrNotSpooled, err)
		}
	}
	now := time.Now()
	if !b.finished() {
		p.queue.charge(b)
		if !b.flying && !b.ownOnly() && b.cost == 0 {
			p.abandon(b, errOverQueue, now) // while there is a caller to tell
		}
	}
	b.caller = nil
	p.pump(now)
	if b.finished() {
		return nil
	}
	return err
}

// releaseCallers ends the wait of every export call.
func (p *Pipeline) releaseCallers() {
	close(p.trouble)
	p.trouble = make(chan struct{})
}

// named puts the exporter's name before err.
func (p *Pipeline) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("holdfast: %s: %w", p.cfg.Source.Name, err)
}
