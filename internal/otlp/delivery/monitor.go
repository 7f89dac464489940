package delivery

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// noticeWithin is how soon a pipeline looks at what changes without its lock.
const noticeWithin = 10 * time.Millisecond

// A monitor is the pipeline's one lock and one timer. The lock is taken only
// here, for the length of a function that does no I/O and runs none of the
// application's code.
type monitor struct {
	// advance acts on the state as it is, and returns when to call it again,
	// or zero if only a change can make that necessary.
	advance func(now time.Time) time.Time

	mu    sync.Mutex
	timer *time.Timer
	// changed, if not nil, is closed by the next update.
	changed chan struct{}
}

// locked runs f under the lock. If f makes anything due, it must call react.
func (m *monitor) locked(f func(now time.Time)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f(time.Now())
}

// update runs change under the lock, and then whatever has become due.
func (m *monitor) update(change func(now time.Time)) {
	m.locked(func(now time.Time) {
		change(now)
		m.react(now)
	})
}

// react starts whatever a change has made due, and wakes those who await one.
// It is called under the lock.
func (m *monitor) react(now time.Time) {
	m.wakeAt(m.advance(now), now)
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

func (m *monitor) wakeAt(at, now time.Time) {
	switch {
	case at.IsZero():
		if m.timer != nil {
			m.timer.Stop()
		}
	case m.timer != nil:
		m.timer.Reset(at.Sub(now))
	default:
		m.timer = time.AfterFunc(at.Sub(now), func() { m.update(func(time.Time) {}) })
	}
}

// await calls check under the lock until it returns the zero time. In between
// it waits for an update, for the time that check returned, or for ctx to end.
func (m *monitor) await(ctx context.Context, check func(now time.Time) (again time.Time)) {
	for {
		var again time.Time
		var changed chan struct{}
		m.locked(func(now time.Time) {
			again = check(now)
			if m.changed == nil && !again.IsZero() {
				m.changed = make(chan struct{})
			}
			changed = m.changed
		})
		if again.IsZero() {
			return
		}
		select {
		case <-changed:
		case <-time.After(time.Until(again)):
		case <-ctx.Done():
		}
	}
}

// awaitUntil waits until done, which is called under the lock, returns true, or until
// that time or the end of ctx.
func (m *monitor) awaitUntil(ctx context.Context, until time.Time, done func() bool) {
	m.await(ctx, func(now time.Time) time.Time {
		if done() || !now.Before(until) || ctx.Err() != nil {
			return time.Time{}
		}
		return until
	})
}

// awaitBriefly is awaitUntil for what ought to be quick, and is needed though a context has ended.
func (m *monitor) awaitBriefly(done func() bool) {
	m.awaitUntil(context.Background(), time.Now().Add(worker.Grace), done)
}
