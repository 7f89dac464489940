package store

import (
	"time"

	"github.com/holdfast/holdfast/internal/times"
)

// A task compresses or waits for the disk, and so runs without the lock. It returns a
// function that applies its result under the lock.
type task func() (apply func(now time.Time))

// A Maintainer runs the store's background tasks. Each source of tasks has a method that
// returns one that is due, or else when there will be one, or zero. A source's tasks run
// one at a time, and beside those of the others, so that a write that hangs holds up no
// reading.
type Maintainer struct {
	scanner    *scanner
	pager      *pager
	compressor *compressor
	compactor  *compactor
	rejects    *Rejects
	evictor    *Evictor
	update     func(func(now time.Time))

	running          running
	stopping, closed bool
}

// running says which sources have a task that has not ended.
type running struct{ scanner, pager, compressor, compactor, rejects bool }

// Start tells the listener what Open has found.
func (m *Maintainer) Start(now time.Time) {
	m.scanner.start(now)
	m.evictor.Trim()
}

// Dispatch starts the tasks that are due, and returns when more will be, or zero. backlog
// says that entries are likely to wait for a while.
func (m *Maintainer) Dispatch(backlog bool, now time.Time) (next time.Time) {
	start := func(running *bool, source func(time.Time) (task, time.Time)) {
		if *running || m.closed {
			return
		}
		t, at := source(now)
		if next, *running = times.Earliest(next, at), t != nil; *running {
			go m.run(t, running)
		}
	}
	start(&m.running.scanner, func(now time.Time) (task, time.Time) { return m.scanner.next(!m.stopping, now) })
	start(&m.running.rejects, func(now time.Time) (task, time.Time) { return m.rejects.next(!m.stopping, now) })
	if !m.stopping {
		start(&m.running.pager, m.pager.next)
		start(&m.running.compressor, func(now time.Time) (task, time.Time) { return m.compressor.next(backlog, now) })
		start(&m.running.compactor, m.compactor.next)
	}
	return next
}

func (m *Maintainer) run(t task, running *bool) {
	apply := t()
	m.update(func(now time.Time) {
		if !m.closed {
			*running = false
			apply(now)
			m.evictor.Trim() // before any of it is sent: the limit may be smaller than it was
		}
	})
}

// Busy reports whether a task is running.
func (m *Maintainer) Busy() bool { return m.running != running{} }

// Writing reports whether tasks are still at work on what a sync should cover:
// entries that are only in memory, and rejected data.
func (m *Maintainer) Writing() bool {
	return m.running.compressor && m.compressor.hasUnwritten() || m.running.rejects && m.rejects.hasUnwritten()
}

// RetryNow makes the tasks that have failed due again at once.
func (m *Maintainer) RetryNow() { m.compressor.notBefore, m.pager.notBefore = time.Time{}, time.Time{} }

// Stop leaves only the tasks that must be done before closing: setting rejected
// data aside, and making sure that the spool's files are still there.
func (m *Maintainer) Stop() { m.stopping, m.scanner.due = true, time.Time{} }

// Close starts no more tasks, and ignores the result of one that is still running.
func (m *Maintainer) Close() { m.closed = true }
