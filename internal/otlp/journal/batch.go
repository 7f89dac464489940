package journal

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/spare"
)

// longestSendDelay bounds the wait of BeforeSend, during which a processor's queue fills.
const longestSendDelay = 250 * time.Millisecond

// A Batch is the journal's copy of a processor's batch. It is safe for concurrent use.
type Batch struct {
	s *Stream
	// id is when it was begun, as a spool.Batch has it.
	id uint64

	// The journal's lock guards the rest.
	contents
	// collected counts the items that rounds have taken, and readBy is the last that did.
	collected int
	readBy    *round
	// sendAfter is the round that must come before the batch is sent, or nil.
	sendAfter *round
}

// contents are only appended to, so a round can read them without the lock.
type contents struct {
	data  []byte
	items []itemRef
}

// An itemRef gives an item's origin, and where in data it ends.
type itemRef struct {
	origin *encode.Origin
	end    int
}

var spareContents spare.Pool[contents]

// NewBatch returns an empty batch, which stays in the journal until its Release.
func (s *Stream) NewBatch() *Batch {
	b := &Batch{s: s}
	b.contents, _ = spareContents.Get()
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
	s.j.lastBatch = max(s.j.lastBatch+1, uint64(max(time.Now().UnixNano(), 0)))
	b.id, s.batches[b] = s.j.lastBatch, struct{}{}
	return b
}

// Add copies item, unless the stream is full. It reports whether the batch has become so
// large that it should be sent.
func (b *Batch) Add(item *encode.Item) (large bool) {
	s, data := b.s, item.Bytes()
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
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
	if cap(b.data)-len(b.data) < len(data) { // append would grow it by only a quarter
		b.data = slices.Grow(b.data, max(len(b.data), len(data)))
	}
	s.origin, s.batchBytes = s.origins.Of(item), s.batchBytes+int64(len(data))
	b.data = append(b.data, data...)
	b.items = append(b.items, itemRef{s.origin, len(b.data)})
	s.j.writeSoon()
	return int64(len(b.data)) >= s.limit/4
}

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
	return len(b.items) == items && !s.closed && s.j.retryAt.IsZero() && s.batchBytes <= s.limit/2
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
	s.batchBytes -= int64(len(b.data))
	if b.collected > 0 && !s.closed {
		s.released = append(s.released, b.id)
		s.j.writeSoon()
	}
	if b.readBy == nil || b.readBy != s.j.current {
		clear(b.items)
		spareContents.Put(contents{b.data[:0], b.items[:0]}, cap(b.data)+16*cap(b.items))
	}
	b.contents = contents{}
}

func (b *Batch) collect(u *update, r *round) {
	if u.whole {
		b.collected = 0
	}
	if b.collected < len(b.items) {
		u.runs = append(u.runs, run{batch: b.id, stream: b.s.id, first: b.collected, contents: b.contents})
		b.collected, b.readBy = len(b.items), r
	}
}
