// Package schedule chooses the items that make the next request, and decides what a
// result means for them. It knows nothing of files or sockets, and has no clock and no lock.
//
// Items wait in a line, by age (picker.go). A request that fails backs off (run.go). If its
// data is to blame (refusal.go, blame.go), the request is taken apart and its batch is
// searched (search.go). Items at fault leave the line and are deferred (deferred.go), until
// they pass after all or are rejected (deferredjudge.go).
//
// A check is a request that shows whether a backend takes anything: a canary (canary.go), or
// else one item from further back in line (standin.go). A probe is any request to a backend
// that is failing. A backend is erratic if it has lately accepted data that it had refused.
package schedule

import (
	"cmp"
	"iter"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/resilience"
)

// Config is a scheduler's settings.
type Config struct {
	// Policy is each batch's backoff curve and number of tries.
	Policy resilience.Retry
	Order  Order
	// Split allows a batch to be sent in several requests, and Merge several
	// batches in one.
	Split, Merge bool
	// ReplaySpeed bounds a backlog of traces at that multiple of the rate at which it
	// came, unless it is zero or less.
	ReplaySpeed float64
}

// A Queue is what a scheduler must know of the place where its batches wait.
type Queue struct {
	// Horizon returns the lowest ID of the batches that are still to be added, or the
	// highest possible if there are none.
	Horizon func() uint64
	// UnloadedDeferred returns the number of deferred items that have been withdrawn.
	UnloadedDeferred func() int64
	// Changed is called with a batch whose Deferred may have changed. If it is nil, nothing
	// can wait, and data at fault is given up at once.
	Changed func(*Batch)
	// Readable reports whether a batch's bytes can be had now. If it is nil, they always can.
	Readable func(*Batch) bool
}

// A Scheduler holds the unfinished batches.
type Scheduler struct {
	judge
	cfg       Config
	queue     Queue
	line      line
	deferrals deferrals
	search    search
	backlog   backlog
	picker    picker
	standIns  standIns
	canaries  canaryClock
	fresh     freshLane
	replay    replay
}

// New returns an empty scheduler.
func New(cfg Config, q Queue) *Scheduler {
	s := &Scheduler{cfg: cfg, queue: q, replay: replay{speed: cfg.ReplaySpeed}, standIns: standIns{order: cfg.Order}}
	s.deferrals.changed, s.deferrals.ordered, s.deferrals.split = q.Changed, cfg.Order != AnyOrder, cfg.Split
	s.picker = picker{
		order: cfg.Order, line: &s.line, backlog: &s.backlog, search: &s.search,
		deferrals: &s.deferrals, split: cfg.Split, horizon: q.Horizon, readable: q.Readable,
	}
	s.deferrals.unreadable = s.picker.unreadable
	settler := settler{&s.line, &s.deferrals, &s.search}
	deferred := deferredJudge{settler, cfg.Policy}
	s.judge = judge{
		settler: settler, policy: cfg.Policy, picker: &s.picker, standIns: &s.standIns, deferred: deferred,
		blamer: blamer{order: cfg.Order, split: cfg.Split, search: &s.search, deferrals: &s.deferrals, deferred: deferred, standIns: &s.standIns, canaries: &s.canaries},
	}
	return s
}

// Add queues the waiting items of b. deferred says that b was withdrawn while they were deferred.
func (s *Scheduler) Add(b *Batch, waiting Ranges, deferred bool) {
	if deferred && !s.deferrals.lifted {
		for _, items := range waiting {
			s.deferrals.add(&deferral{Part: Part{b, items}, sampled: b.ID > s.deferrals.newestUnsampled, at: b.Born})
		}
		return
	}
	b.inLine = waiting
	if s.line.insert(b); deferred {
		s.deferrals.changed(b)
	}
}

// All yields the unfinished batches: those in line, and then the deferred ones.
func (s *Scheduler) All() iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		for b := range s.line.oldestFirst() {
			if !yield(b) {
				return
			}
		}
		for e := s.deferrals.Front(); e != nil; e = e.Next() {
			if b := deferralAt(e).Batch; b.Deferred() && b.deferred[0] == e && !yield(b) {
				return
			}
		}
	}
}

// Empty reports whether no batch is in line.
func (s *Scheduler) Empty() bool { return s.line.Len() == 0 }

// Idle reports whether every batch is finished.
func (s *Scheduler) Idle() bool { return s.Empty() && s.deferrals.Len() == 0 }

// OldestInLine returns when the first batch in line came, or zero.
func (s *Scheduler) OldestInLine() time.Time {
	if s.Empty() {
		return time.Time{}
	}
	return batchAt(s.line.Front()).Born
}

// HoldsUpTo reports whether a batch with that ID or a lower one is in line, or deferred
// data has yet to get the try that RetryDeferred asked for.
func (s *Scheduler) HoldsUpTo(id uint64) bool {
	return s.picker.horizon() <= id || !s.Empty() && batchAt(s.line.Front()).ID <= id || s.deferrals.forFlush > 0 || s.deferrals.inFlight
}

// RetryDeferred has the oldest deferred data tried now, or all of it.
func (s *Scheduler) RetryDeferred(all bool) {
	s.deferrals.turn, s.deferrals.forFlush = s.deferrals.rowFirst, s.deferrals.Len()
	if !all {
		s.deferrals.forFlush = min(s.deferrals.forFlush, 1)
	}
}

// Deferred returns the number of deferred items, since when there have been such, and the
// latest refusal.
func (s *Scheduler) Deferred() (items int64, since time.Time, cause error) {
	if s.deferrals.Len() == 0 {
		return 0, time.Time{}, nil
	}
	return s.deferrals.items + s.queue.UnloadedDeferred(), deferralAt(s.deferrals.Front()).at, s.deferrals.cause
}

// Behind reports whether a backlog has built up, so that a new batch would have
// to wait for its turn.
func (s *Scheduler) Behind() bool { return s.backlog.exists }

// ReplayRate returns the items a second to which the replay speed holds the backlog, or
// zero if it does not.
func (s *Scheduler) ReplayRate(now time.Time) float64 {
	if s.Empty() || !s.replay.waits(now) || s.fresh.holds(batchAt(s.line.Front()), now) {
		return 0
	}
	return s.replay.rate()
}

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
	switch {
	case s.picker.horizon() < math.MaxUint64:
	case s.Empty():
		s.backlog = backlog{}
	case s.backlog.exists && !s.picker.unreadable(batchAt(s.line.Front())):
		s.backlog.exists = s.search.batch != nil || s.picker.next(backend.Capacity{}, now).batch != nil
	}
}

// SendAlone keeps b from sharing a request.
func (s *Scheduler) SendAlone(b *Batch) { b.sendAlone() }

// Hurry ends every batch's backoff.
func (s *Scheduler) Hurry() {
	s.picker.epoch++
	s.deferrals.lineResumes = time.Time{}
}

// A Choice is the data that begins the next request.
type Choice struct {
	candidate
	purpose purpose
	// Urgent says that the request takes no token from a limiter: it is a check, or the
	// rest of a batch that has had one.
	Urgent bool
}

// Suspect reports whether the data is being searched for a fault, or is deferred.
func (c Choice) Suspect() bool { return c.purpose == experiment || c.purpose == deferredTry }

// Next chooses what to send now. If there is nothing, it returns when there will be, or
// zero. A flush is not held to the replay speed.
func (s *Scheduler) Next(room backend.Capacity, forFlush bool, now time.Time) (_ Choice, ok bool, readyAt time.Time) {
	if room.Check == backend.StandIn {
		b := s.standIns.next(s.picker.outOfTurn, forFlush)
		return Choice{candidate{batch: b}, standIn, true}, b != nil, time.Time{}
	}
	if room.Check == backend.Canary || s.deferrals.holding {
		return Choice{}, false, time.Time{}
	}
	if b := s.search.batch; b != nil && b.run != nil && !b.sending && b.run.checkFailed() {
		s.search.stop() // so that the oldest items go first if the backend recovers
	}
	c := s.nextInLine(room, forFlush, now)
	ok, retryAt := s.deferrals.due(c.batch != nil, room.Probe && !s.Empty() || c.batch != nil && c.batch.run != nil, now)
	switch {
	case ok:
		return Choice{candidate: candidate{batch: c.batch}, purpose: deferredTry}, true, time.Time{}
	case c.batch != nil:
		c.Urgent = c.batch.attempts > 0 && (c.batch.run == nil || c.batch.run.failures == 0)
		return c, true, time.Time{}
	case c.readyAt.IsZero() || !retryAt.IsZero() && retryAt.Before(c.readyAt):
		return Choice{}, false, retryAt
	}
	return Choice{}, false, c.readyAt
}

func (s *Scheduler) nextInLine(room backend.Capacity, forFlush bool, now time.Time) Choice {
	if !room.Probe {
		s.backlog.measure(s.line.Len(), room.Latency)
	}
	c := Choice{candidate: s.picker.next(room, now)}
	switch b := c.batch; {
	case b == nil:
	case now.Before(s.deferrals.lineResumes):
		c.batch, c.readyAt = nil, s.deferrals.lineResumes
	case s.picker.needsSearch(b):
		c.purpose = experiment
	case s.cfg.Order == AnyOrder && !room.Probe:
		held := !forFlush && b.attempts == 0 && !s.fresh.holds(b, now) && s.replay.waits(now)
		if held || s.fresh.credit >= 0 {
			if newest := s.fresh.next(&s.picker, b, room, s.mergeLimit(room), now); newest != nil {
				return Choice{candidate: candidate{batch: newest}, purpose: fresh}
			}
		}
		if held {
			c.batch, c.readyAt = nil, s.replay.resume
		}
	}
	return c
}

// Start makes a request of what Next chose, cut to fit the room or joined by the batches
// behind it. Follow it with Complete or Return.
func (s *Scheduler) Start(c Choice, room backend.Capacity, forFlush bool, now time.Time) Request {
	r := Request{purpose: c.purpose, started: now, evidence: room.Evidence, probe: room.Probe}
	b := c.batch
	switch c.purpose {
	case deferredTry:
		d := s.deferrals.start(b != nil)
		r.owed = s.deferrals.holding
		r.include(d.Batch, d.next())
	case standIn:
		r.include(b, s.firstWithin(b, backend.Size{Items: 1}))
	case experiment:
		if s.search.batch != b {
			s.beginSearch(b)
		}
		items := s.firstWithin(b, sizeLimit(math.MaxInt, room.Evidence))
		if !s.search.halving {
			items, r.scope = s.search.next()
		}
		r.include(b, items)
		b.experiments++
	default:
		r.include(b, s.firstWithin(b, s.splitLimit(b, room)))
		s.merge(&r, c, room, forFlush, now)
		s.fresh.sent(r.Size.Bytes, c.purpose == fresh)
	}
	b, r.scope = r.Parts[0].Batch, cmp.Or(r.scope, r.Parts[0].Range)
	r.Resends = b.attempts
	if c.purpose != deferredTry {
		s.picker.probedOldest = room.Probe && b.place == s.line.Front()
		if r.mayHang = b.timedOut(); r.mayHang {
			s.picker.hanging++
		}
	}
	if c.passes != nil && s.cfg.Order == OldestFirst {
		r.NotAfter = s.picker.latestToPass(c.passes)
	}
	for _, part := range r.Parts {
		part.Batch.sending = true
		part.Batch.attempts++
	}
	return r
}

// beginSearch starts on a batch that is suspect, or follows others that were at fault.
func (s *Scheduler) beginSearch(b *Batch) {
	s.search.stop()
	s.search = search{batch: b, firm: s.deferrals.firm}
	if b.suspect() {
		s.search = search{batch: b, firm: b.run.firm, refused: b.run.size, end: b.inLine[0].Lo + b.run.size.Items}
		b.run.suspect = false
	}
}

func (s *Scheduler) firstWithin(b *Batch, limit backend.Size) Range {
	if !s.cfg.Split {
		return b.inLine[0]
	}
	return b.nextWithin(limit)
}

// sizeLimit returns the lesser of bytes and what the backend has shown that it takes.
func sizeLimit(bytes int, evidence *backend.Evidence) backend.Size {
	if limit, ok := evidence.Limit.Next(); ok {
		return backend.Size{Items: limit.Items, Bytes: min(limit.Bytes, bytes)}
	}
	return backend.Size{Items: math.MaxInt, Bytes: bytes}
}

// splitLimit returns the size at which to split a batch. One of ordinary size, with little
// else in line, drowns no link, and is not split as a precaution.
func (s *Scheduler) splitLimit(b *Batch, room backend.Capacity) backend.Size {
	if room.Precaution && s.line.holdsLittleBesides(b) {
		return sizeLimit(max(room.MaxBytes, backend.MaxMergedBytes), room.Evidence)
	}
	return sizeLimit(room.MaxBytes, room.Evidence)
}

func (s *Scheduler) mergeLimit(room backend.Capacity) backend.Size {
	if !s.cfg.Merge || s.cfg.Order != AnyOrder && !s.backlog.needsMerging {
		return backend.Size{}
	}
	return sizeLimit(room.MergeBytes, room.Evidence)
}

// merge adds the batches behind the first that may share its request.
func (s *Scheduler) merge(r *Request, c Choice, room backend.Capacity, forFlush bool, now time.Time) {
	first, limit := r.Parts[0], s.mergeLimit(room)
	replayed := s.cfg.Order == AnyOrder && !r.probe && !forFlush && !s.fresh.holds(first.Batch, now)
	if replayed {
		s.replay.add(first.Batch, now)
	}
	limit.Items = min(limit.Items, cmp.Or(first.Batch.maxItems, maxMergedItems))
	_, fewTries := s.cfg.Policy.MaxAttempts()
	for b := range first.Batch.behind() {
		switch {
		case first.Range != first.Batch.next(), !first.Batch.mergeable(), !b.mergeable(), s.picker.needsSearch(b), !r.fits(b, limit):
			return
		case s.picker.unreadable(b):
			return
		case s.picker.outOfTurn(b), c.passes != nil && !s.picker.mayPass(b, c.passes), replayed && s.replay.waits(now):
			return
		case fewTries && cmp.Or(first.Batch.run, b.run) != nil: // no batch may spend them on another's fault
			return
		case replayed:
			s.replay.add(b, now)
		}
		r.include(b, b.next())
	}
}
