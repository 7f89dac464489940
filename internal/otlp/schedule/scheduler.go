// Package schedule keeps each batch's state, chooses the batches that make the
// next request, and decides what a result means for each. It knows nothing of
// files or sockets, and has no clock and no lock.
package schedule

import (
	"container/list"
	"iter"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/resilience"
)

const (
	// maxMergedBatches keeps a request of tiny batches from making more spans at
	// once than can be recorded.
	maxMergedBatches = 128
	// maxMergedItems is the size of the Collector's own batches, which backends
	// therefore expect.
	maxMergedItems = 8192
)

// Config is a scheduler's settings.
type Config struct {
	// Policy is each batch's backoff curve and number of tries.
	Policy resilience.Retry
	Order  Order
	// Split allows a batch to be sent in several requests, and Merge several
	// batches in one.
	Split, Merge bool
}

// A Scheduler holds the unfinished batches, oldest first.
type Scheduler struct {
	settler
	cfg     Config
	batches list.List
	blame   blame
	backlog backlog
	picker  picker
	fresh   freshLane
	// added is the batch that Add was given last.
	added *Batch
}

// New returns an empty scheduler. Of a long backlog it may be given only a part
// at a time. horizon returns the lowest ID of the rest, or the highest possible
// if there is none.
func New(cfg Config, horizon func() uint64) *Scheduler {
	s := &Scheduler{cfg: cfg}
	s.picker = picker{order: cfg.Order, batches: &s.batches, blame: &s.blame, backlog: &s.backlog, horizon: horizon}
	s.settler = settler{cfg: &s.cfg, blame: &s.blame, picker: &s.picker}
	return s
}

// Add queues b by its ID, without its first settled items.
func (s *Scheduler) Add(b *Batch, settled int) {
	b.state, b.ending, b.settled = Waiting, Delivered, settled
	idAt := func(e *list.Element) uint64 { return e.Value.(*Batch).ID }
	// A batch is the newest, or one of a run that is coming back from the disk.
	before := s.batches.Back()
	if before != nil && idAt(before) > b.ID && s.added.place != nil {
		before = s.added.place
	}
	for before != nil && before.Next() != nil && idAt(before.Next()) <= b.ID {
		before = before.Next()
	}
	for before != nil && idAt(before) > b.ID {
		before = before.Prev()
	}
	s.added = b
	if before == nil {
		b.place = s.batches.PushFront(b)
	} else {
		b.place = s.batches.InsertAfter(b, before)
	}
}

// Withdraw forgets a waiting batch, which will be added again as a new one.
func (s *Scheduler) Withdraw(b *Batch) {
	s.picker.remove(b)
	if s.picker.control == b {
		s.picker.control = nil
	}
}

// All yields the unfinished batches, oldest first.
func (s *Scheduler) All() iter.Seq[*Batch] { return forward(s.batches.Front()) }

// Empty reports whether every batch is finished.
func (s *Scheduler) Empty() bool { return s.batches.Len() == 0 }

// HoldsUpTo reports whether a batch with that ID or a lower one is unfinished.
func (s *Scheduler) HoldsUpTo(id uint64) bool {
	return s.picker.horizon() <= id || !s.Empty() && s.batches.Front().Value.(*Batch).ID <= id
}

// Behind reports whether a backlog has built up, so that a new batch would have
// to wait for its turn.
func (s *Scheduler) Behind() bool { return s.backlog.exists }

// FallBehind notes that a backlog is building up.
func (s *Scheduler) FallBehind() { s.backlog.exists = true }

// Outage notes that the backend is failing, or that batches were found which an
// earlier run could not send.
func (s *Scheduler) Outage(now time.Time) {
	s.backlog.outage()
	s.fresh = freshLane{after: now}
}

// CatchUp notes that the backlog is gone, if no batch is ready to be sent.
func (s *Scheduler) CatchUp(now time.Time) {
	if s.picker.horizon() < math.MaxUint64 {
		return
	}
	if s.Empty() {
		s.backlog = backlog{}
	} else if s.backlog.exists {
		s.backlog.exists = s.picker.next(backend.Capacity{}, now).batch != nil
	}
}

// Hurry ends every batch's backoff.
func (s *Scheduler) Hurry() { s.picker.epoch++ }

// A Choice is the batch that begins the next request.
type Choice struct {
	batch *Batch
	fresh bool
	// Urgent says that the request takes no token from a limiter: it is a control
	// request, or the rest of a batch that has had one.
	Urgent bool
}

// Next chooses what to send now. If there is nothing, it returns when there will
// be, or zero.
func (s *Scheduler) Next(room backend.Capacity, now time.Time) (_ Choice, ok bool, readyAt time.Time) {
	if !room.Probe {
		s.backlog.measure(s.batches.Len(), room.Latency)
	}
	oldest := s.picker.next(room, now)
	if oldest.batch == nil || s.picker.outOfTurn(oldest.batch) {
		return Choice{}, false, oldest.readyAt
	}
	if s.cfg.Order == AnyOrder && !room.Probe {
		if !s.cfg.Merge {
			room.MergeBytes = 0
		}
		if b := s.fresh.next(&s.picker, oldest.batch, room, now); b != nil {
			return Choice{batch: b, fresh: true, Urgent: b.continues()}, true, time.Time{}
		}
	}
	return Choice{batch: oldest.batch, Urgent: oldest.batch == s.picker.control || oldest.batch.continues()}, true, time.Time{}
}

// Start makes a request of the batch that Next chose, cut to fit the room or
// joined by the batches behind it. They are Sending until Complete or Return.
func (s *Scheduler) Start(c Choice, room backend.Capacity, now time.Time) Request {
	first := c.batch
	r := Request{Resends: first.attempts, started: now, number: s.blame.nextRequest(), probe: room.Probe, control: first == s.picker.control}
	r.mayHang = first.retry != nil && first.retry.timedOut
	if r.mayHang {
		s.picker.hanging++
	}
	s.picker.control = nil
	if s.cfg.Split {
		first.cutTo(s.maxBytes(room))
	}
	r.include(first)
	s.merge(&r, room.MergeBytes, now)
	for _, part := range r.Parts {
		part.Batch.state = Sending
		part.Batch.attempts++
	}
	r.Divisible = r.shared() || s.cfg.Split && r.Items > 1
	s.fresh.sent(r.Bytes, c.fresh)
	return r
}

// maxBytes returns the size at which to split a batch. A short backlog, or one
// ordinary batch, drowns no link, and is not split as a precaution.
func (s *Scheduler) maxBytes(room backend.Capacity) int {
	short := 256 << 10
	if s.batches.Len() == 1 {
		short = 1 << 20
	}
	if room.WholeBytes <= room.MaxBytes || s.batches.Len() >= manyBatches {
		return room.MaxBytes
	}
	bytes := 0
	for b := range forward(s.batches.Front()) {
		bytes += b.Size
	}
	if bytes > short {
		return room.MaxBytes
	}
	return room.WholeBytes
}

// merge adds the batches behind the first that may share its request.
func (s *Scheduler) merge(r *Request, maxBytes int, now time.Time) {
	first := r.Parts[0].Batch
	_, limited := s.cfg.Policy.MaxAttempts()
	if !s.cfg.Merge || s.cfg.Order != AnyOrder && !s.backlog.needsMerging {
		return
	}
	oldest := s.picker.oldestInLine(now)
	for b := range forward(first.place.Next()) {
		n := len(r.Parts) + 1
		passes := oldest != nil && oldest.ID < first.ID
		if !r.fits(b, maxBytes) || !first.mergeable(n) || !b.mergeable(n) || !b.goesWith(first) || passes && !s.picker.mayPass(b, oldest) {
			return
		}
		if s.picker.outOfTurn(b) {
			return
		}
		if limited && (first.retry != nil || b.retry != nil) {
			return // where tries are few, no batch may spend them on another's fault
		}
		r.include(b)
	}
}
