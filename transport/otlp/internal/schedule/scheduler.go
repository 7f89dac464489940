// Package schedule keeps each batch's state, chooses the batches that make the
// next request, and decides what a result means for each. It knows nothing of
// files or sockets, and has no clock and no lock.
package schedule

import (
	"container/list"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/internal/classify"
	"github.com/holdfast/holdfast/transport/otlp/internal/destination"
	"github.com/holdfast/holdfast/transport/otlp/internal/ledger"
	"github.com/holdfast/holdfast/transport/otlp/internal/wire"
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
		s.backlog.exists = s.picker.next(destination.Capacity{}, now).batch != nil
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
func (s *Scheduler) Next(room destination.Capacity, now time.Time) (_ Choice, ok bool, readyAt time.Time) {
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
func (s *Scheduler) Start(c Choice, room destination.Capacity, now time.Time) Request {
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

// maxBytes returns the size at which to split a batch. A short backlog drowns no
// link, so its batches are not split as a precaution.
func (s *Scheduler) maxBytes(room destination.Capacity) int {
	const shortBacklog = 1 << 20
	if room.WholeBytes <= room.MaxBytes {
		return room.MaxBytes
	}
	bytes := 0
	for b := range forward(s.batches.Front()) {
		bytes += b.Size
		if bytes > shortBacklog || s.batches.Len() >= manyBatches {
			return room.MaxBytes
		}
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

// An Outcome is what became of one part of a request. The zero value means that
// it waits to be sent again, without a backoff.
type Outcome struct {
	Delivered int
	Loss      ledger.Loss
	// GaveUp says how the scheduler came to give up the lost items. It is empty
	// for those that a partial success rejected.
	GaveUp telemetry.Outcome
	// Resent counts items that the backend may now have stored twice.
	Resent int
	// Failures is the batch's number of failures in a row if it backs off, and
	// Backoff for how long.
	Failures int
	Backoff  time.Duration
}

// Complete applies a request's result, and returns an outcome for each part. It
// also reports whether a failure is, or may well be, the data's fault and not the
// backend's. A batch that was dropped while it was being sent is left as it is.
func (s *Scheduler) Complete(r *Request, result *wire.Result, now time.Time) (outcomes []Outcome, dataToBlame bool) {
	outcomes = s.Return(r, result)
	first, rejected := r.Parts[0].Batch, max(result.Rejected, 0)
	// A backend that cannot be reached, or that asks for less, has not looked at the data.
	aboutData := !result.Throttled && result.Hint == 0 && !result.Unsent && (!result.NoAnswer || result.MaybeStored)
	suspect := aboutData && s.suspects(first)
	failsAlone := suspect && s.blame.failsAlone(&first.retry.history)

	for i, part := range r.Parts {
		switch o := &outcomes[i]; {
		case part.Batch.Finished():
		case result.Verdict == classify.Accepted:
			// A partial success does not say whose items it rejects.
			share := min(rejected, int64(part.Items()))
			rejected -= share
			s.accept(r, part, int(share), result.Err, now, o)
		case result.Verdict.Retryable():
			s.backOff(r, part, result, suspect, now, o)
		default:
			s.refuse(r, part, result, o)
		}
	}
	if r.probe && result.Verdict.Failed() && !suspect {
		s.blame.backendFails()
	}
	switch {
	case !result.Verdict.Retryable():
		return outcomes, r.shared() // its batches go again one by one, and count then
	case r.probe && !r.control && aboutData && first.retry != nil:
		return outcomes, s.picker.planControl(first, result, now.Sub(r.started), now)
	}
	return outcomes, failsAlone
}

// Return makes the batches of a request wait again, with nothing held against
// them.
func (s *Scheduler) Return(r *Request, result *wire.Result) []Outcome {
	if r.mayHang {
		s.picker.hanging--
	}
	outcomes := make([]Outcome, len(r.Parts))
	stored := result.MaybeStored || result.Verdict == classify.Accepted || result.Verdict == classify.PartlyStored
	for i, part := range r.Parts {
		b := part.Batch
		if stored {
			outcomes[i].Resent = max(min(part.Hi, b.maybeStored)-part.Lo, 0)
			b.maybeStored = max(b.maybeStored, part.Hi)
		}
		if !b.Finished() {
			b.state = Waiting
		}
	}
	return outcomes
}

// Postpone makes a waiting batch back off for a fault on this side, which costs
// it none of its tries. That fault has come that many times in a row.
func (s *Scheduler) Postpone(b *Batch, times int, now time.Time) {
	if b.retry == nil {
		b.retry = &retry{since: now}
	}
	b.maxGroup, b.retry.notBefore, b.retry.epoch = 1, now.Add(s.cfg.Policy.Delay(times+1)), s.picker.epoch
}

// Drop gives up what remains of b, even while it is being sent.
func (s *Scheduler) Drop(b *Batch, cause error) (o Outcome) {
	s.lose(b, b.Items, Dropped, telemetry.OutcomeDropped, cause, &o)
	return o
}

// suspects reports whether other data has been accepted since b began to fail.
// Where order matters that must be younger data, since older data goes first anyway.
func (s *Scheduler) suspects(b *Batch) bool {
	return b.retry != nil && s.blame.suspects(&b.retry.history) && (s.cfg.Order == AnyOrder || b.ID < s.picker.newestAccepted)
}

func (s *Scheduler) accept(r *Request, part Part, rejected int, remark error, now time.Time, o *Outcome) {
	b := part.Batch
	s.blame.accepted(r.number, b.retry != nil && b.retry.history.unclear, now)
	s.picker.newestAccepted = max(s.picker.newestAccepted, b.ID)
	if r.probe {
		s.Hurry() // the backend is back, and the oldest should go before anything younger
	}
	o.Delivered = s.settle(b, part.Hi) - rejected
	if rejected > 0 {
		o.Loss = ledger.Rejected(rejected, record.Typed("rejected", remark))
	}
}

func (s *Scheduler) backOff(r *Request, part Part, result *wire.Result, suspect bool, now time.Time, o *Outcome) {
	b := part.Batch
	s.picker.lastFailed = b.place
	if b.retry == nil {
		b.retry = &retry{since: now}
	}
	run := b.retry
	run.failures, run.timedOut = run.failures+1, result.TimedOut
	if !r.shared() {
		run.alone++
	}
	step, guilty := run.failures, false
	switch unclear := result.Verdict == classify.Unclear; {
	case r.shared() && result.TimedOut && s.cfg.Order != StrictOrder:
		b.maxGroup = 1 // narrowing down a batch that hangs would cost a timeout for each step
	case r.shared() && (unclear || run.failures > 2):
		b.maxGroup = (len(r.Parts) + 3) / 4 // in case one of them is the cause
	case !r.shared() && unclear:
		run.history.unclear = true
		if suspect {
			guilty = s.blame.strike(&run.history, s.batches.Len(), now)
			if s.blame.fewAreFailing() {
				step = run.history.tries // the curve starts again, or finding out would take longer
			}
		}
	}
	s.blame.failed(&run.history)

	switch {
	case guilty:
		cause := fmt.Errorf("it failed %d times while other data was accepted: %w", run.failures, result.Err)
		s.lose(b, part.Hi, Rejected, telemetry.OutcomePermanent, cause, o)
	case s.cfg.Policy.Exhausted(run.failures):
		cause := fmt.Errorf("%w at attempt %d: %w", resilience.ErrExhausted, run.failures, result.Err)
		s.lose(b, b.Items, Dropped, telemetry.OutcomeExhausted, cause, o)
	default:
		o.Failures, o.Backoff = step, s.cfg.Policy.Delay(step)
		run.notBefore, run.epoch = now.Add(o.Backoff), s.picker.epoch
	}
}

// refuse handles the verdicts that end a request for good. Where it can, it
// sends less at a time, so that only the items at fault are lost.
func (s *Scheduler) refuse(r *Request, part Part, result *wire.Result, o *Outcome) {
	switch b, tooLarge := part.Batch, result.Verdict == classify.TooLarge; {
	case r.shared() && tooLarge:
		b.maxGroup = (len(r.Parts) + 1) / 2
	case r.shared() && result.Verdict != classify.PartlyStored:
		b.maxGroup = 1
		if s.cfg.Order != AnyOrder && result.Verdict == classify.BadData {
			b.maybeStored = part.Hi // backends for logs and metrics may keep the good part
		}
	case tooLarge && r.Divisible:
		b.cuts = append(b.cuts, (part.Lo+part.Hi)/2)
	case result.Unsent:
		s.lose(b, part.Hi, Dropped, telemetry.OutcomeDropped, result.Err, o)
	default:
		s.lose(b, part.Hi, Rejected, telemetry.OutcomePermanent, result.Err, o)
	}
}

// lose gives up the items of b up to end, as Rejected or Dropped.
func (s *Scheduler) lose(b *Batch, end int, ending State, how telemetry.Outcome, cause error, o *Outcome) {
	b.ending, o.GaveUp = ending, how
	o.Loss = ledger.Dropped(s.settle(b, end), cause)
	if ending == Rejected {
		o.Loss.Kind = ledger.ErrRejected
	}
}

// settle marks the items of b up to end as done with, and returns their number.
func (s *Scheduler) settle(b *Batch, end int) (items int) {
	items = b.settle(end)
	if end == b.Items {
		s.picker.remove(b)
		b.state = b.ending
	}
	return items
}
