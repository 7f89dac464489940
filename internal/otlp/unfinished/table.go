// Package unfinished tracks the spans that have started and not ended, so that they can
// be sent when their process dies or shuts down.
package unfinished

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/journal"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
)

const (
	// maxSpans bounds the table, since programs leak spans.
	maxSpans = 10_000
	// refreshEvery is how often every snapshot is taken again. With the time that takes, it
	// must stay under the second that users are promised.
	refreshEvery = 500 * time.Millisecond
	// refreshStep is how many are taken for one write, so that they delay none by much.
	refreshStep = 256
	// A span younger than minAge is likely to end soon, and its batch would then wait for a
	// write. So its first snapshot is left to the next one, well within the 10 ms.
	minAge = 2 * time.Millisecond
)

var errFull = fmt.Errorf("more than %d spans are open, so the oldest will not be sent if they stay unfinished; does the program end every span?", maxSpans)

// A Table holds an exporter's open spans. It is safe for concurrent use.
type Table struct {
	filter selftrace.Filter
	warn   func(kind string, err error)
	// used spares the programs that track no spans the lock.
	used    atomic.Bool
	leftOut atomic.Int64
	// young is used only by TakeSnapshots.
	young []openSpan

	mu sync.Mutex
	// journal is nil without a spool.
	journal  *journal.Stream
	entries  map[encode.SpanKey]*entry // nil before Attach and after Close
	attached bool
	// The entries are in a list, in order of start. Those from fresh on have no snapshot
	// yet, and those from stale up to fresh are due for another.
	oldest, newest, fresh, stale *entry
	refreshAt                    time.Time
	// spare entries are linked by next.
	spare *entry
}

type entry struct {
	openSpan
	prev, next *entry
}

type openSpan struct {
	key  encode.SpanKey
	span sdktrace.ReadOnlySpan
}

// NewTable returns a table that takes no spans until Attach.
func NewTable(filter selftrace.Filter, warn func(kind string, err error)) *Table {
	return &Table{filter: filter, warn: warn}
}

// Attach says that a processor will call Remove for the spans that it takes, and Close at
// its end. The snapshots go to s, unless that is nil.
func (t *Table) Attach(s *journal.Stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.attached {
		t.entries, t.journal, t.attached = map[encode.SpanKey]*entry{}, s, true
	}
	if s != nil {
		s.SetOpenSpans(t)
	}
}

// Add tracks a span, and returns false if the table has not been attached. If it is full,
// the oldest span is left out, as the most likely to have leaked.
func (t *Table) Add(key encode.SpanKey, span sdktrace.ReadOnlySpan) bool {
	if !t.used.Load() {
		t.used.Store(true)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		return t.attached
	}
	if len(t.entries) >= maxSpans {
		t.forget(t.oldest)
		t.leftOut.Add(1)
		t.warn("open spans", errFull)
	}
	if same := t.entries[key]; same != nil {
		t.forget(same)
	}
	e := t.spare
	if e == nil {
		e = new(entry)
	}
	t.spare, *e = e.next, entry{openSpan: openSpan{key, span}, prev: t.newest}
	if t.newest != nil {
		t.newest.next = e
	} else {
		t.oldest = e
	}
	t.entries[key], t.newest = e, e
	if t.fresh == nil {
		if t.fresh = e; t.journal != nil {
			t.journal.WriteSoon()
		}
	}
	return true
}

// Remove stops tracking a span, and reports whether it did. Its snapshot stays in the
// journal, for the caller to replace or forget.
func (t *Table) Remove(key encode.SpanKey) bool {
	if !t.used.Load() {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries[key]
	if e != nil {
		t.unlink(e)
	}
	return e != nil
}

// Forget is Remove for a span that will not be sent, and removes its snapshot too.
func (t *Table) Forget(key encode.SpanKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[key]; e != nil {
		t.forget(e)
	}
}

func (t *Table) forget(e *entry) {
	if t.journal != nil {
		t.journal.Forget(e.key)
	}
	t.unlink(e)
}

func (t *Table) unlink(e *entry) {
	delete(t.entries, e.key)
	for _, from := range [...]**entry{&t.oldest, &t.fresh, &t.stale} {
		if *from == e {
			*from = e.next
		}
	}
	if e.prev != nil {
		e.prev.next = e.next
	}
	if e.next != nil {
		e.next.prev = e.prev
	} else {
		t.newest = e.prev
	}
	*e, t.spare = entry{next: t.spare}, e
}

// LeftOut returns how many spans the table has had no room for.
func (t *Table) LeftOut() int64 { return t.leftOut.Load() }

// TakeSnapshots implements journal.OpenSpans.
func (t *Table) TakeSnapshots(now time.Time, urgent bool) (again time.Time) {
	for _, open := range t.young {
		t.snapshot(open)
	}
	t.young = nil
	due, again := t.due(now)
	for _, open := range due {
		if !urgent && now.Sub(open.span.StartTime()) < minAge {
			t.young = append(t.young, open)
		} else {
			t.snapshot(open)
		}
	}
	if soon := now.Add(2 * minAge); len(t.young) > 0 && again.After(soon) {
		return soon
	}
	return again
}

// snapshot reads the span without the lock, since the SDK runs the program's code under the
// span's.
func (t *Table) snapshot(open openSpan) {
	item := t.encode(open.span)
	if item == nil {
		return
	}
	defer item.Release()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries[open.key] != nil {
		t.journal.Snapshot(open.key, item)
	}
}

// due returns the spans that need a snapshot now, and when more will.
func (t *Table) due(now time.Time) (spans []openSpan, again time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stale == nil && !now.Before(t.refreshAt) {
		t.stale, t.refreshAt = t.oldest, now.Add(refreshEvery)
	}
	for ; t.stale != t.fresh && t.stale != nil && len(spans) < refreshStep; t.stale = t.stale.next {
		spans = append(spans, t.stale.openSpan)
	}
	if t.stale == t.fresh {
		t.stale = nil
	}
	for ; t.fresh != nil; t.fresh = t.fresh.next {
		spans = append(spans, t.fresh.openSpan)
	}
	switch {
	case t.stale != nil:
		return spans, now
	case t.oldest != nil:
		return spans, t.refreshAt
	}
	return spans, time.Time{}
}

// encode returns nil for a span that an exporter caused.
func (t *Table) encode(span sdktrace.ReadOnlySpan) *encode.Item {
	item := encode.Span(span, new(span.SpanContext()), t.filter)
	if item != nil && item.Own() {
		item.Release()
		return nil
	}
	return item
}

// Close detaches the table, and calls send with each span that is still open, marked as
// unfinished. Call it once no ended span can be sent any more.
func (t *Table) Close(send func(*encode.Item)) {
	t.mu.Lock()
	e := t.oldest
	t.entries, t.oldest, t.newest, t.fresh, t.stale, t.spare = nil, nil, nil, nil, nil, nil
	t.mu.Unlock()
	for now := time.Now(); e != nil; e = e.next {
		if !e.span.EndTime().IsZero() {
			continue // the processor has counted it as late, or was not given it
		}
		if item := t.encode(e.span); item != nil {
			item.Unfinish(now)
			send(item)
			item.Release()
		}
	}
}
