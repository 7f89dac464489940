package store

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/worker"
)

// A task compresses or waits for the disk, and so runs without the lock. It returns a
// function that applies its result under the lock.
type task func() (apply func(now time.Time))

// A Maintainer runs the store's background tasks, one at a time. Each source of tasks
// has a method that returns one that is due, or else when there will be one, or zero.
type Maintainer struct {
	scanner    *scanner
	pager      *pager
	compressor *compressor
	rejects    *Rejects
	evictor    *Evictor
	update     func(func(now time.Time))

	worker                 worker.Worker
	busy, stopping, closed bool
}

// Start tells the listener what Open has found.
func (m *Maintainer) Start(now time.Time) {
	m.scanner.start(now)
	m.evictor.Trim()
}

// Dispatch starts a task if one is due and none is running. Otherwise it returns when
// one will be due, or zero. backlog says that entries are likely to wait for a while.
func (m *Maintainer) Dispatch(backlog bool, now time.Time) (next time.Time) {
	if m.busy || m.closed {
		return time.Time{}
	}
	start := func(t task, at time.Time) bool {
		if next, m.busy = earliest(next, at), t != nil; m.busy {
			m.worker.Post(func() { m.run(t) })
		}
		return m.busy
	}
	switch { // in order of urgency
	case start(m.scanner.next(!m.stopping, now)):
	case !m.stopping && start(m.pager.next(now)):
	case !m.stopping && start(m.compressor.next(backlog, now)):
	case start(m.rejects.nextWrite(), time.Time{}):
	case !m.stopping && start(m.rejects.nextCount(now)):
	}
	return next
}

func (m *Maintainer) run(t task) {
	apply := t()
	m.update(func(now time.Time) {
		if !m.closed {
			m.busy = false
			apply(now)
			m.evictor.Trim() // before any of it is sent: the limit may be smaller than it was
		}
	})
}

// Busy reports whether a task is running.
func (m *Maintainer) Busy() bool { return m.busy }

// Writing reports whether tasks are still at work on what a sync should cover:
// entries that are only in memory, and rejected data.
func (m *Maintainer) Writing() bool {
	return m.busy && (m.compressor.hasUnwritten() || m.rejects.hasUnwritten())
}

// RetryNow makes the tasks that have failed due again at once.
func (m *Maintainer) RetryNow() { m.compressor.notBefore, m.pager.notBefore = time.Time{}, time.Time{} }

// Stop leaves only the tasks that must be done before closing: setting rejected
// data aside, and making sure that the spool's files are still there.
func (m *Maintainer) Stop() { m.stopping, m.scanner.due = true, time.Time{} }

// Close starts no more tasks, and ignores the result of one that is still running.
func (m *Maintainer) Close() { m.closed = true }
