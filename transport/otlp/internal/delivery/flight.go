package delivery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/transport/otlp/internal/own"
	"github.com/holdfast/holdfast/transport/otlp/internal/spool"
)

// A flight is one request. It carries part of a batch, or one or more whole.
type flight struct {
	pass     pass
	parts    []part
	resends  int
	start    time.Time
	recorded bool
	size     int
	ownOnly  bool
	cancel   context.CancelFunc
	// forFlush says that a flush was waiting when the flight began, and
	// recalled that one has canceled it.
	forFlush, recalled bool
	// unreadable is the batch whose file kept the request from being built.
	unreadable *batch
}

// A part holds what the flight's goroutine needs of a batch, since it cannot
// look at the batch itself without the lock.
type part struct {
	batch   *batch
	data    []byte // nil if it is on disk
	file    spool.File
	lo, hi  int
	removed bool // its file
}

// dispatch starts every request that may start, and returns when to look
// again. It returns zero if only a landing or a new batch can change matters.
func (p *Pipeline) dispatch(now time.Time) time.Time {
	for len(p.flights) < p.gate.window && p.queue.batches.Len() > 0 {
		if now.Before(p.gate.opensAt) {
			return p.gate.opensAt
		}
		b, readyAt := p.queue.next(now, p.gate.failing(), len(p.flights) == max(p.gate.window-1, 1))
		if b == nil {
			return readyAt
		}
		if !p.paid() {
			break
		}
		p.launch(b, now)
	}
	return time.Time{}
}

func (p *Pipeline) launch(first *batch, now time.Time) {
	room := p.mergeBytes
	// A probe is one batch. And where tries are few, no batch may spend them on
	// another's fault.
	if _, limited := p.cfg.Policy.MaxAttempts(); p.gate.cause != nil || limited && first.failures > 0 {
		room = 0
	}
	f := &flight{pass: p.gate.admit(now), resends: first.attempts, start: now}
	f.ownOnly, f.forFlush = true, len(p.flushes) > 0
	for _, b := range p.queue.merge(first, room) {
		b.flying = true
		b.attempts++
		f.ownOnly = f.ownOnly && b.ownOnly()
		f.parts = append(f.parts, part{batch: b, data: b.data, file: b.file(), lo: b.settled, hi: b.partEnd()})
	}
	ctx, cancel := context.WithTimeout(p.life, p.cfg.AttemptTimeout)
	f.cancel, p.flights = cancel, append(p.flights, f)
	p.recordLaunch(f)
	go p.fly(ctx, f)
}

func (p *Pipeline) fly(ctx context.Context, f *flight) {
	result := p.send(own.Request(ctx, f.ownOnly), f)
	f.cancel()
	if result.Verdict == Delivered {
		p.unstoreDelivered(f)
	}
	if result.Err != nil { // now, since the chain may hold the user's errors
		result.Err = record.Typed(record.ErrorType(result.Err), result.Err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.land(f, &result, now)
	p.pump(now)
}

func (p *Pipeline) send(ctx context.Context, f *flight) Result {
	pieces := make([][]byte, len(f.parts))
	for i, part := range f.parts {
		data, err := p.load(part)
		if errors.Is(err, spool.ErrUnreadable) {
			f.unreadable = part.batch
			return Result{Verdict: Refused, Err: record.Typed("unreadable", err), Unsent: true}
		} else if err != nil {
			return Result{Verdict: Retry, Err: err, Unsent: true}
		}
		pieces[i] = data
	}
	// Protobuf requests laid end to end are one request.
	request := pieces[0]
	if len(pieces) > 1 {
		request = slices.Concat(pieces...)
	}
	f.size = len(request)
	return p.wire.Send(ctx, Request{Data: request, Resends: f.resends, Redial: f.pass.redial})
}

func (p *Pipeline) load(part part) (data []byte, err error) {
	if data = part.data; data == nil {
		if data, err = p.spool.Read(part.file); err != nil {
			return nil, err
		}
	}
	if part.hi-part.lo < part.file.Items {
		data = p.cfg.Signal.Slice(data, part.lo, part.hi)
	}
	return data, nil
}

// paid reports whether the limiter lets a request start. It only paces a
// backlog, and not one that Shutdown would otherwise drop. Asking it records
// metrics, so that is done off the lock, by a goroutine that leaves a token.
func (p *Pipeline) paid() bool {
	if p.cfg.Limiter == nil || !p.behind || p.token || p.closed && p.spool == nil {
		p.token = false
		return true
	}
	if !p.pacing {
		p.pacing = true
		go p.fetchToken()
	}
	return false
}

func (p *Pipeline) fetchToken() {
	for p.life.Err() == nil {
		wait := p.cfg.Limiter.RetryAfter()
		if wait == 0 && p.cfg.Limiter.Allow() {
			break
		}
		timer := time.NewTimer(wait)
		select {
		case <-timer.C:
		case <-p.life.Done():
			timer.Stop()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.token, p.pacing = true, false
	p.pump(time.Now())
}
