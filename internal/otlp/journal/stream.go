package journal

import (
	"bytes"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/worker"
	"github.com/holdfast/holdfast/internal/setting"
)

// A stream may hold a sixteenth of its spool's limit in batches, within these bounds, and
// as much again in snapshots.
const minLimit, maxLimit = 256 << 10, 16 << 20

var errFull = setting.Limit("WithSpoolBytes", "the journal is full, so a crash would lose some of the last items")

// A Stream is one exporter's part of a journal. It is safe for concurrent use. Its methods
// do no I/O, and wait only where they say so.
type Stream struct {
	j     *journal
	id    uint32
	cfg   Config
	limit int64

	// The journal's lock guards the rest.
	origins encode.Origins
	// origin is the latest item's, and gives the record of a crash its resource.
	origin *encode.Origin
	// crashOutput says that the stream is there for the runtime's crash output.
	crashOutput bool
	openSpans   OpenSpans

	batches                   map[*Batch]struct{}
	snapshots                 map[encode.SpanKey]*snapshot
	batchBytes, snapshotBytes int64

	// These are the changes that no round has collected, apart from new items.
	changed  bool
	taken    []*snapshot
	released []uint64
	ended    []encode.SpanKey
	// lastEnd is the round that takes the latest outdated snapshot off the disk, or nil.
	lastEnd *round

	closed bool
}

// A snapshot is an open span as it was at one time. It never changes.
type snapshot struct {
	encode.Part
	key encode.SpanKey
}

// OpenSpans is the source of a stream's snapshots.
type OpenSpans interface {
	// TakeSnapshots is called before each write, and calls Stream.Snapshot for the spans
	// that need it. Unless the write is urgent, it may leave some for later. It returns when
	// it must be called again, or zero.
	TakeSnapshots(now time.Time, urgent bool) (again time.Time)
}

func newStream(j *journal, id uint32, cfg Config) *Stream {
	return &Stream{
		j: j, id: id, cfg: cfg, limit: min(max(cfg.SpoolBytes/16, minLimit), maxLimit),
		batches: map[*Batch]struct{}{}, snapshots: map[encode.SpanKey]*snapshot{},
	}
}

// SetOpenSpans makes open the source of snapshots.
func (s *Stream) SetOpenSpans(open OpenSpans) {
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
	s.openSpans = open
}

// WriteSoon asks for a call of TakeSnapshots.
func (s *Stream) WriteSoon() {
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
	if !s.closed {
		s.j.writeSoon()
	}
}

func (s *Stream) takeSnapshots(r *round) (again time.Time) {
	s.j.mu.Lock()
	open := s.openSpans
	s.j.mu.Unlock()
	if open == nil {
		return time.Time{}
	}
	return open.TakeSnapshots(r.began, r.committed)
}

// Snapshot copies an open span, in place of any earlier copy. It is for TakeSnapshots, which
// must make sure that the span has not been added to a batch.
func (s *Stream) Snapshot(key encode.SpanKey, item *encode.Item) {
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
	var before []byte
	if old := s.snapshots[key]; old != nil {
		before = old.Data
	}
	growth := int64(len(item.Bytes()) - len(before))
	switch {
	case s.closed || bytes.Equal(before, item.Bytes()):
	case s.snapshotBytes+growth > s.limit:
		s.cfg.Warn("journal full", errFull)
	default:
		s.origin = s.origins.Of(item)
		taken := &snapshot{encode.Part{Origin: s.origin, Data: bytes.Clone(item.Bytes())}, key}
		s.snapshots[key], s.snapshotBytes = taken, s.snapshotBytes+growth
		if s.j.retryAt.IsZero() { // or else the whole state is written next
			s.taken = append(s.taken, taken)
		}
	}
}

// Forget removes the snapshot of a span, if there is one. Adding the span to a batch does so too.
func (s *Stream) Forget(key encode.SpanKey) {
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
	s.forget(key)
}

func (s *Stream) forget(key encode.SpanKey) {
	old := s.snapshots[key]
	if old == nil || s.closed {
		return
	}
	delete(s.snapshots, key)
	s.snapshotBytes -= int64(len(old.Data))
	if s.j.retryAt.IsZero() { // or else there is no file
		s.ended, s.lastEnd = append(s.ended, key), s.j.next
		s.j.writeSoon()
	}
}

// collect adds the stream to u, and reports whether that is worth a write. While spans are
// open it always is, as a sign of life.
func (s *Stream) collect(u *update, r *round) (news bool) {
	before := len(u.runs)
	for b := range s.batches {
		b.collect(u, r)
	}
	news = s.changed || len(u.runs) > before || len(s.released)+len(s.ended)+len(s.snapshots) > 0
	su := streamUpdate{header: s.header(), origin: s.origin}
	if u.whole {
		for _, current := range s.snapshots {
			su.snapshots = append(su.snapshots, current.Part)
		}
	} else {
		for _, taken := range s.taken {
			if s.snapshots[taken.key] == taken {
				su.snapshots = append(su.snapshots, taken.Part)
			}
		}
		su.ended, u.released = s.ended, append(u.released, s.released...)
	}
	u.streams = append(u.streams, su)
	s.changed, s.taken, s.released, s.ended = false, nil, s.released[:0], nil
	return news
}

func (s *Stream) header() header {
	return header{
		id: s.id, signal: s.cfg.Signal, shared: s.cfg.Shared, crashOutput: s.crashOutput, identity: s.cfg.Identity, open: len(s.snapshots),
	}
}

// Flush waits until the changes so far are written, or briefly if the disk hangs.
func (s *Stream) Flush() {
	if s == nil {
		return
	}
	s.j.mu.Lock()
	r := s.j.next
	closed := s.closed
	s.j.mu.Unlock()
	if !closed {
		s.j.await(r, worker.Grace)
	}
}

// Close forgets all that the stream holds, and waits as Flush does. s may be nil.
func (s *Stream) Close() {
	if s == nil {
		return
	}
	if r := s.j.remove(s); r != nil && !s.j.await(r, worker.Grace) {
		s.cfg.Warn("journal", errors.New("the disk is slow to remove the journal, so the next start may send some data again and report a crash"))
	}
}
