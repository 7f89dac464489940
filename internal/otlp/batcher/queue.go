package batcher

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/journal"
)

// maxExtra bounds the items that a queue holds beyond its size because of a slow disk.
const maxExtra = 32 << 10

// An admission says whether a queue took an item, and if not, why.
type admission uint8

const (
	taken admission = iota
	full
	closed
)

type batch struct {
	// The items are in journaled if there is a journal, and otherwise in draft.
	draft     *encode.Batch
	journaled *journal.Batch
	// extra is how many of the items came while the queue was stalled.
	items, extra int
	// done, if not nil, is closed when the batch has been consumed.
	done chan struct{}
}

// add reports whether the batch should be sent for its size. j may be nil.
func (b *batch) add(item *encode.Item, j *journal.Stream) (large bool) {
	b.items++
	if j != nil {
		if b.journaled == nil {
			b.journaled = j.NewBatch()
		}
		return b.journaled.Add(item)
	}
	if b.draft == nil {
		b.draft = encode.NewBatch()
	}
	b.draft.Add(item)
	return false
}

// A queue holds items until their batch is full or due, and then passes the
// batches on, in order and one at a time.
type queue struct {
	settings Settings
	// count is called under the lock for each item that is taken.
	count func()
	// consume is called without the lock.
	consume func(batch)
	// journal may be nil.
	journal *journal.Stream
	// stalled says that the first batch waits for the journal. What comes meanwhile takes
	// none of the queue's room, or a slow disk would make it overflow.
	stalled atomic.Bool

	mu   sync.Mutex
	room sync.Cond
	// open is being filled, and due says that it has waited long enough.
	open  batch
	due   bool
	timer *time.Timer
	// ready batches wait their turn. While running, the first is being consumed.
	ready   []batch
	running bool
	// held and extra are the sums of items and extra in open and ready.
	held, extra int
	closed      bool
}

func newQueue(s Settings, j *journal.Stream, count func(), consume func(batch)) *queue {
	q := &queue{settings: s, journal: j, count: count, consume: consume}
	q.room.L = &q.mu
	return q
}

func (q *queue) add(item *encode.Item) admission {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.settings.Blocking && !q.closed && q.isFull() {
		q.room.Wait()
	}
	switch {
	case q.closed:
		return closed
	case q.isFull():
		return full
	}
	q.take(item)
	return taken
}

// addLast takes an item although the queue is closed, and even if it is full.
func (q *queue) addLast(item *encode.Item) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.take(item)
}

func (q *queue) take(item *encode.Item) {
	q.held++
	q.count()
	if q.stalled.Load() && q.extra < maxExtra {
		q.extra++
		q.open.extra++
	}
	large := q.open.add(item, q.journal)
	switch n := q.open.items; {
	case n >= q.settings.BatchSize || large:
		q.seal()
	case n > 1:
	case q.timer == nil:
		q.timer = time.AfterFunc(q.settings.Delay, q.timeUp)
	default:
		q.timer.Reset(q.settings.Delay)
	}
}

// isFull allows one batch on top of the queue's size, as the SDK does.
func (q *queue) isFull() bool { return q.held-q.extra-q.settings.BatchSize >= q.settings.QueueSize }

// size returns how much of the queue's size is in use.
func (q *queue) size() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting := q.held - q.extra
	if q.running {
		waiting -= q.ready[0].items - q.ready[0].extra
	}
	return min(waiting, q.settings.QueueSize)
}

// timeUp makes the open batch due. Behind other batches, it goes on filling
// until its turn comes.
func (q *queue) timeUp() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.due = q.open.items > 0
	if !q.running {
		q.seal()
	}
}

// seal makes the open batch ready, unless it is empty.
func (q *queue) seal() {
	if q.open.items == 0 {
		return
	}
	if q.timer != nil {
		q.timer.Stop()
	}
	q.ready = append(q.ready, q.open)
	q.open, q.due = batch{}, false
	if !q.running {
		q.running = true
		go q.run(q.ready[0])
	}
}

func (q *queue) run(b batch) {
	for ; b.items > 0; b = q.next() {
		if b.journaled != nil {
			q.stalled.Store(true)
			b.journaled.BeforeSend()
			q.stalled.Store(false)
		}
		q.consume(b)
	}
}

// next lets go of the batch that was consumed, and returns the one after it, or
// an empty one.
func (q *queue) next() batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.ready[0]
	q.ready[0], q.ready = batch{}, q.ready[1:]
	q.held, q.extra = q.held-b.items, q.extra-b.extra
	q.room.Broadcast()
	if b.done != nil {
		close(b.done)
	}
	if len(q.ready) == 0 && q.due {
		q.seal()
	}
	q.running = len(q.ready) > 0
	if !q.running {
		return batch{}
	}
	return q.ready[0]
}

// drain waits until the items added so far are consumed, and returns zero. If
// ctx ends first, it returns how many items the queue holds.
func (q *queue) drain(ctx context.Context) (held int) {
	done := q.sealAll()
	if done == nil {
		return 0
	}
	select {
	case <-done:
		return 0
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.held
}

// sealAll returns a channel that is closed when the items added so far are
// consumed, or nil if they are already.
func (q *queue) sealAll() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.seal()
	if len(q.ready) == 0 {
		return nil
	}
	last := &q.ready[len(q.ready)-1]
	if last.done == nil {
		last.done = make(chan struct{})
	}
	return last.done
}

// close refuses further items, and those that are waiting for room.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.room.Broadcast()
}
