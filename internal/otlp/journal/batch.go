package journal

import (
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/spare"
)

// longestSendDelay bounds the wait of BeforeSend, during which a processor's queue grows.
const longestSendDelay = 250 * time.Millisecond

// A Batch is a processor's batch, which the journal holds until its Release. Add and
// Request are for one goroutine at a time.
type Batch struct {
	s *Stream
	// id is when it was begun, as a spool.Batch has it.
	id    uint64
	draft *encode.Batch

	// The journal's lock guards the rest. The parts refer to the bytes of draft. They are
	// only appended to, so a round can read them without the lock.
	parts []encode.Part
	bytes int64
	// collected counts the parts that rounds have taken, and readBy is the last that did.
	collected int
	readBy    *round
	// sendAfter is the round that must come before the batch is sent, or nil.
	sendAfter *round
}

var spareParts spare.Pool[[]encode.Part]

// NewBatch returns an empty batch.
func (s *Stream) NewBatch() *Batch {
	b := &Batch{s: s, draft: encode.NewBatch()}
	b.parts, _ = spareParts.Get()
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
	s.j.lastBatch = max(s.j.lastBatch+1, uint64(max(time.Now().UnixNano(), 0)))
	b.id, s.batches[b] = s.j.lastBatch, struct{}{}
	return b
}

// Add copies item into the batch, and has it written unless the stream is full. It reports
// whether the batch has become so large that it should be sent.
func (b *Batch) Add(item *encode.Item) (large bool) {
	s := b.s
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
	data := b.draft.Add(item)
	if len(s.snapshots) > 0 {
		s.forget(encode.KeyIn(data))
	}
	b.sendAfter = s.lastEnd
	if s.closed {
		return false
	}
	if s.batchBytes >= s.limit {
		s.cfg.Warn("journal full", errFull)
		return false
	}
	s.origin = s.origins.Of(item)
	b.parts = append(b.parts, encode.Part{Origin: s.origin, Data: data})
	b.bytes, s.batchBytes = b.bytes+int64(len(data)), s.batchBytes+int64(len(data))
	s.j.writeSoon()
	return b.bytes >= s.limit/4
}

// Request assembles the request. Call it once, before Release.
func (b *Batch) Request() encode.Payload { return b.draft.Request() }

// BeforeSend waits until the file holds no snapshot of the batch's spans. A crash would
// otherwise send them again, unfinished. A disk that hangs delays delivery only briefly.
func (b *Batch) BeforeSend() {
	j := b.s.j
	j.mu.Lock()
	r := b.sendAfter
	j.mu.Unlock()
	if r != nil {
		j.await(r, longestSendDelay)
	}
}

// MayWait reports whether the journal can keep that many items of the batch while they
// are sent: it has them all, works, and has room for those that follow.
func (b *Batch) MayWait(items int) bool {
	s := b.s
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
	return len(b.parts) == items && !s.closed && s.j.retryAt.IsZero() && s.batchBytes <= s.limit/2
}

// Release removes the batch, which is finished or in the spool. Later calls do nothing.
func (b *Batch) Release() {
	s := b.s
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
	if _, held := s.batches[b]; !held {
		return
	}
	delete(s.batches, b)
	s.batchBytes -= b.bytes
	if b.collected > 0 && !s.closed {
		s.released = append(s.released, b.id)
		s.j.writeSoon()
	}
	if b.readBy == nil || b.readBy != s.j.current {
		clear(b.parts)
		spareParts.Put(b.parts[:0], 32*cap(b.parts))
		b.draft.Release()
	}
	b.draft, b.parts = nil, nil
}

func (b *Batch) collect(u *update, r *round) {
	if u.whole {
		b.collected = 0
	}
	if b.collected < len(b.parts) {
		u.runs = append(u.runs, run{batch: b.id, stream: b.s.id, first: b.collected, parts: b.parts[b.collected:]})
		b.collected, b.readBy = len(b.parts), r
	}
}
