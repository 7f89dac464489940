package delivery

import (
	"container/list"
	"time"

	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/internal/spool"
)

// A batch is the data of one export call.
type batch struct {
	id    uint64
	born  time.Time
	items int
	size  int
	data  []byte // nil if it is on disk
	// ownBytes is the part of size that exporters' own spans take.
	ownBytes int

	place *list.Element // nil once the batch is finished
	// budget has been charged cost. It is nil while the export call lasts,
	// since until then the memory is the caller's.
	budget *budget
	cost   int64
	caller *caller

	// A batch that was too large is sent in parts, in order. The items before
	// settled are done with, and cuts is a stack of the parts' ends.
	settled int
	cuts    []int

	flying   bool
	writing  bool // to the spool
	onDisk   bool
	alone    bool // it was in a shared request that was refused
	attempts int
	failures int
	// The batch backs off on its own as well, so that one that always fails
	// takes few turns from the others. A flush overrides that by moving on
	// the queue's epoch.
	notBefore time.Time
	epoch     int

	call    *record.Call // nil until its first attempt
	lost    int
	outcome telemetry.Outcome // of its latest loss
	cause   error             // likewise
}

// A caller is an export call that has not returned.
type caller struct {
	// finished is closed when the batch is. It is nil if the call does not
	// wait for the answer.
	finished      chan struct{}
	returnsLosses bool
	losses        losses
}

func (b *batch) ownOnly() bool  { return b.ownBytes == b.size }
func (b *batch) finished() bool { return b.place == nil }

// idle reports whether nobody is using the batch, so that it may be evicted.
func (b *batch) idle() bool { return !b.flying && b.caller == nil }

// partEnd returns the end of the items to send next.
func (b *batch) partEnd() int {
	if len(b.cuts) == 0 {
		return b.items
	}
	return b.cuts[len(b.cuts)-1]
}

// advance marks the items up to partEnd as settled.
func (b *batch) advance() {
	b.settled, b.failures = b.partEnd(), 0
	b.cuts = b.cuts[:max(len(b.cuts)-1, 0)]
}

// mergeable reports whether the batch may share a request. One whose caller
// waits may not, because a shared answer does not say whose items it is about.
func (b *batch) mergeable() bool {
	return !b.flying && !b.alone && b.settled == 0 && len(b.cuts) == 0 && (b.caller == nil || b.caller.finished == nil)
}

func (b *batch) file() spool.File {
	return spool.File{Seq: b.id, UnixMilli: b.born.UnixMilli(), Items: b.items, Bytes: b.size}
}
