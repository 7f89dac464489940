// Package schedule keeps each batch's state, and chooses the batches that make
// the next request. It knows nothing of files or sockets, and has no clock and
// no lock.
package schedule

import (
	"cmp"
	"container/list"
	"time"

	"github.com/holdfast/holdfast/resilience"
)

// maxMerged keeps a request of tiny batches from making more spans at once
// than can be recorded.
const maxMerged = 128

// Config is a scheduler's settings.
type Config struct {
	// Policy is each batch's backoff curve and number of tries.
	Policy resilience.Retry
	// Ordered sends batches strictly in turn.
	Ordered bool
	// Split allows a request that is too large to be halved.
	Split bool
}

// Room is what the destination can take in the next request.
type Room struct {
	// Bytes bounds a request of several batches.
	Bytes int
	// Probe says that the destination is failing.
	Probe bool
	// LastSlot says that this request would leave room for no other.
	LastSlot bool
}

// A Scheduler holds the unfinished batches, oldest first.
type Scheduler struct {
	cfg     Config
	batches list.List
	epoch   int
	// lastFailed is where the turn to be a probe has got to, if anywhere.
	lastFailed *list.Element
	behind     bool
}

// New returns an empty scheduler.
func New(cfg Config) *Scheduler { return &Scheduler{cfg: cfg} }

// Add queues b, whose ID must be the highest so far.
func (s *Scheduler) Add(b *Batch) {
	b.state, b.ending, b.place = Waiting, Delivered, s.batches.PushBack(b)
}

// Empty reports whether every batch is finished.
func (s *Scheduler) Empty() bool { return s.batches.Len() == 0 }

// HoldsUpTo reports whether a batch with that ID or a lower one is unfinished.
func (s *Scheduler) HoldsUpTo(id uint64) bool {
	return !s.Empty() && batchAt(s.batches.Front()).ID <= id
}

// Behind reports whether a backlog has built up, so that a new batch would have
// to wait for its turn.
func (s *Scheduler) Behind() bool { return s.behind }

// FallBehind notes that a backlog is building up.
func (s *Scheduler) FallBehind() { s.behind = true }

// CatchUp notes that the backlog is gone, if no batch is ready to be sent.
func (s *Scheduler) CatchUp(now time.Time) {
	if s.behind {
		next, _ := s.Next(Room{}, now)
		s.behind = next != nil
	}
}

// Hurry ends every batch's backoff.
func (s *Scheduler) Hurry() { s.epoch++ }

// Next returns the batch to send now or, failing that, when one will be ready.
//
// For a probe, batches that have not failed go first, and the others take
// turns. Batches that keep failing may not take the last slot, or a few that
// hang would hold them all.
func (s *Scheduler) Next(room Room, now time.Time) (chosen *Batch, readyAt time.Time) {
	e := s.batches.Front()
	if room.Probe && !s.cfg.Ordered && s.lastFailed != nil {
		e = s.lastFailed.Next()
	}
	for range s.batches.Len() {
		e = cmp.Or(e, s.batches.Front())
		switch b := batchAt(e); {
		case b.state == Sending, room.LastSlot && b.failures > 1:
		case b.epoch == s.epoch && now.Before(b.notBefore):
			if readyAt.IsZero() || b.notBefore.Before(readyAt) {
				readyAt = b.notBefore
			}
		case !room.Probe || b.failures == 0 && !b.Background:
			return b, time.Time{}
		case chosen == nil || chosen.Background && !b.Background:
			chosen = b
		}
		if s.cfg.Ordered {
			break
		}
		e = e.Next()
	}
	return chosen, readyAt
}

// Start marks first as Sending, with the batches behind it that fit in the same
// request, and returns their parts. Batches that failed together go again in
// ever smaller groups, in case one of them is the cause.
func (s *Scheduler) Start(first *Batch, room Room) []Part {
	// Where tries are few, no batch may spend them on another's fault.
	_, limited := s.cfg.Policy.MaxAttempts()
	shares := first.mergeable() && (!limited || first.failures == 0)
	parts, free := []Part{start(first)}, room.Bytes>>(2*first.failures)-first.Size
	for e := first.place.Next(); shares && e != nil && len(parts) < maxMerged; e = e.Next() {
		b := batchAt(e)
		if free -= b.Size; free < 0 || !b.mergeable() || b.failures != first.failures {
			break
		}
		parts = append(parts, start(b))
	}
	return parts
}

func start(b *Batch) Part {
	b.state = Sending
	b.attempts++
	return Part{Batch: b, Lo: b.settled, Hi: b.partEnd(), Resends: b.attempts - 1}
}

// finish takes b, all of whose items are settled, out of the queue.
func (s *Scheduler) finish(b *Batch) {
	if s.lastFailed == b.place {
		s.lastFailed = b.place.Prev()
	}
	s.batches.Remove(b.place)
	b.state, b.place = b.ending, nil
}

func batchAt(e *list.Element) *Batch { return e.Value.(*Batch) }
