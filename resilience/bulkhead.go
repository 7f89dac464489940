package resilience

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/option"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	defaultMaxWait = time.Second
	// waitersPerPlace bounds the queue for a burst.
	waitersPerPlace = 32
	// spareWaiters, with one waiter for each place, is the queue under overload.
	// It keeps a small bulkhead busy through the gaps between arrivals.
	spareWaiters = 4
	// sheddingFor is how long the status shows a refusal, so that a reader who
	// polls does not miss it.
	sheddingFor = 10 * time.Second
)

// ErrFull is the error of a call that a bulkhead refused.
var ErrFull = errors.New("bulkhead is full")

// Bulkhead limits how many calls run at a time. It is safe for concurrent use,
// starts no goroutine, and allocates nothing while it has room. The zero value
// refuses everything.
type Bulkhead struct {
	limit    int
	maxWait  time.Duration
	source   record.Source
	refusals record.Refusals

	mu      sync.Mutex
	running int
	waiters list.List // of *waiter, oldest first; empty while a place is free
	// These two are reset when a place goes free and no call wants it.
	queuingSince time.Time
	overloaded   bool

	refused                    int64
	sheddingSince, lastRefusal time.Time
}

// A waiter is sent one verdict, as it is taken off the queue: whether it has a place.
type waiter struct {
	element *list.Element
	verdict chan bool
}

// NewBulkhead returns a bulkhead with n places. With zero or less it refuses
// everything.
//
// To absorb a burst, up to 32 × n calls wait their turn. Each waits for at most
// [WithMaxWait], and for at most half of the time to its deadline.
//
// Under lasting overload, such a queue would give every place to a caller who is
// about to give up. So when no place has been free for the longest wait, and a
// call then goes unserved, only the newest n + 4 calls wait, and the newest goes
// first. That ends when a place is free again.
func NewBulkhead(n int, opts ...Option) *Bulkhead {
	s := option.Settings{MaxWait: defaultMaxWait}
	apply(&s, telemetry.ComponentBulkhead, opts)
	return &Bulkhead{limit: max(n, 0), maxWait: s.MaxWait, source: s.Source, refusals: record.NewRefusals(&s.Source)}
}

// Do calls op in one of the places, or returns the error of [Bulkhead.Acquire].
func (b *Bulkhead) Do(ctx context.Context, op func(context.Context) error) error {
	if err := b.Acquire(ctx); err != nil {
		return err
	}
	defer b.Release()
	return op(ctx)
}

// Acquire takes a place, which [Bulkhead.Release] gives back. It returns
// [ErrFull] if none comes free in time. If ctx has ended, it returns that error,
// even if there is a place.
func (b *Bulkhead) Acquire(ctx context.Context) error {
	if err := ctx.Err(); err != nil || b.TryAcquire() {
		return err
	}
	admitted := b.await(ctx)
	if err := ctx.Err(); err != nil {
		if admitted {
			b.Release()
		}
		return err
	}
	if !admitted {
		b.countRefusal(ctx)
		return ErrFull
	}
	return nil
}

// TryAcquire takes a place if one is free now. It records no refusal.
func (b *Bulkhead) TryAcquire() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.take()
}

// ForceAcquire takes a place even if none is free. It is for a call that gave its
// place back during a long wait, and must now finish. No other call is admitted
// until fewer than the limit run.
func (b *Bulkhead) ForceAcquire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running++
}

// Release gives back a place. It panics if none is taken.
func (b *Bulkhead) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.running == 0:
		panic("resilience: Bulkhead.Release without Acquire")
	case b.running > b.limit:
		b.running--
	case b.waiters.Len() == 0:
		b.running--
		b.queuingSince, b.overloaded = time.Time{}, false
	case b.overloaded:
		b.dequeue(b.waiters.Back(), true)
	default:
		b.dequeue(b.waiters.Front(), true)
	}
}

// await queues for a place, and reports whether it got one.
func (b *Bulkhead) await(ctx context.Context) bool {
	wait := b.maxWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	w, admitted := b.enqueue(wait)
	if w == nil {
		return admitted
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case admitted := <-w.verdict:
		return admitted
	case <-timer.C:
	case <-ctx.Done():
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if len(w.verdict) == 0 {
		b.dequeue(w.element, false)
		b.noteUnserved()
	}
	return <-w.verdict
}

// enqueue returns a waiter or, if the call is not to wait, whether it has a place.
func (b *Bulkhead) enqueue(wait time.Duration) (w *waiter, admitted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.take():
		return nil, true
	case wait <= 0:
		return nil, false
	case b.waiters.Len()/waitersPerPlace >= b.limit:
		b.noteUnserved()
		return nil, false
	case b.queuingSince.IsZero():
		b.queuingSince = time.Now()
	}
	w = &waiter{verdict: make(chan bool, 1)}
	w.element = b.waiters.PushBack(w)
	b.trim()
	return w, false
}

// take and the three methods after it need the lock.
func (b *Bulkhead) take() bool {
	free := b.running < b.limit
	if free {
		b.running++
	}
	return free
}

func (b *Bulkhead) dequeue(e *list.Element, admitted bool) {
	b.waiters.Remove(e).(*waiter).verdict <- admitted
}

// noteUnserved takes a call that got no place as a sign of overload, unless the
// queue is young: one impatient caller must not get the rest of a burst refused.
func (b *Bulkhead) noteUnserved() {
	b.overloaded = time.Since(b.queuingSince) >= b.maxWait
	b.trim()
}

func (b *Bulkhead) trim() {
	for b.overloaded && b.waiters.Len() > b.limit+spareWaiters {
		b.dequeue(b.waiters.Front(), false)
	}
}

func (b *Bulkhead) countRefusal(ctx context.Context) {
	b.mu.Lock()
	now := time.Now()
	if now.Sub(b.lastRefusal) >= sheddingFor {
		b.sheddingSince = now
	}
	b.refused, b.lastRefusal = b.refused+1, now
	b.mu.Unlock()
	b.refusals.Add(ctx, &b.source)
}

// Status implements [telemetry.Reporter]. A bulkhead is shedding until 10 s have
// passed without a refusal.
func (b *Bulkhead) Status() telemetry.Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := telemetry.Status{
		Name:      cmp.Or(b.source.Name, string(telemetry.ComponentBulkhead)),
		Component: telemetry.ComponentBulkhead,
		State:     telemetry.StateHealthy,
		Since:     b.lastRefusal,
		Load: telemetry.Load{
			Running: b.running, Limit: b.limit, Waiting: b.waiters.Len(),
			Refused: b.refused, LastRefusal: b.lastRefusal,
		},
	}
	if time.Since(b.lastRefusal) < sheddingFor {
		status.State, status.Since = telemetry.StateShedding, b.sheddingSince
	}
	return status
}
