package delivery

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/store"
)

// A keeper runs the store's tasks, one at a time and each on a goroutine, and
// passes on what the store does of its own accord. It is used under the lock.
type keeper struct {
	monitor      *monitor
	queue        *queue
	destinations *backend.Group
	// closed says that Shutdown waits for the store's tasks no longer.
	closed bool
}

// dispatch starts the store's next task, or returns when there will be one.
func (k *keeper) dispatch(now time.Time) time.Time {
	if k.closed {
		return time.Time{}
	}
	task, next := k.queue.store.NextTask(k.queue.scheduler.Behind(), now)
	if task != nil {
		go func() {
			task.Run()
			k.monitor.update(func(now time.Time) {
				if !k.closed {
					k.queue.store.Finish(task, now)
				}
			})
		}()
	}
	return next
}

// noteLimit tells the forecaster if a loss is for one of the limits.
func (k *keeper) noteLimit(cause error) {
	if limit, ok := store.LimitBehind(cause); ok {
		k.queue.forecaster.Overflowed(limit, time.Now())
	}
}

// The rest implements store.Listener.

func (k *keeper) Found(items int) {
	k.queue.ledger.Find(items)
	if !k.queue.scheduler.Behind() {
		k.destinations.Active().ExpectBacklog()
	}
	k.queue.scheduler.Outage(time.Now())
}

func (k *keeper) FoundNotes(notes []store.Note) { k.queue.gaps.restore(notes, time.Now()) }

func (k *keeper) Loaded(e *store.Entry) { k.queue.track(e, false) }

func (k *keeper) Unloaded(e *store.Entry) {
	b := e.Value.(*batch)
	k.queue.scheduler.Withdraw(&b.Batch)
	k.queue.observer.Spans.LeftInSpool(&b.spans, time.Now())
}

func (k *keeper) Evicted(e *store.Entry, cause error) {
	k.noteLimit(cause)
	k.queue.drop(e.Value.(*batch), cause, time.Now())
}

func (k *keeper) Lost(items int, from, to time.Time, cause error) {
	k.noteLimit(cause)
	loss := ledger.Dropped(items, cause)
	k.queue.lose(loss, nil)
	k.queue.gaps.add(loss, from, to)
}
