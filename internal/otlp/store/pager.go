package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/record"
)

const (
	// window is the least number of the oldest batches that have entries, and of
	// the newest that keep theirs. Those in flight come on top.
	window = 1024
	// maxEntries is the number of entries at which those between the two ends
	// of the backlog are unloaded.
	maxEntries = 5 * window

	// A segment that cannot be read holds up those behind it. So it is given up
	// after that many tries, that far apart.
	maxLoadTries = 60
	loadRetry    = time.Second
)

// A pager keeps entries for the two ends of the spool's backlog only, so that
// neither memory nor the time to start grows with it.
type pager struct {
	disk     *disk
	entries  *Entries
	spool    *spool.Spool
	listener Listener
	warn     func(error)
	// notBefore delays the next load after one has failed.
	notBefore time.Time
}

// unload forgets the entries in the middle of the backlog, if it has too many.
func (p *pager) unload() {
	if len(p.disk.entries) <= maxEntries+p.entries.pins {
		return
	}
	entries := slices.SortedFunc(slices.Values(p.disk.entries), func(a, b *Entry) int { return cmp.Compare(a.ID, b.ID) })
	for _, e := range entries[2*window+p.entries.pins : len(entries)-window] {
		if e.pins == 0 && !p.disk.segments[e.record.Segment].loading {
			p.disk.unload(e)
			e.removed = true
			p.listener.Unloaded(e)
		}
	}
}

// next returns the task that loads the oldest unloaded batches, if it is time to.
func (p *pager) next(now time.Time) (task, time.Time) {
	if len(p.disk.unloaded) == 0 || p.disk.entriesAhead() >= window+p.entries.pins {
		return nil, time.Time{}
	}
	if now.Before(p.notBefore) {
		return nil, p.notBefore
	}
	var segments []*segment
	for i, batches := 0, 0; i < len(p.disk.unloaded) && batches < window; i++ {
		s := p.disk.unloaded[i]
		s.loading, batches, segments = true, batches+s.unloadedSummary.Batches, append(segments, s)
	}
	return func() func(time.Time) {
		records, errs := make([][]*spool.Record, len(segments)), make([]error, len(segments))
		for i, s := range segments {
			records[i], errs[i] = s.file.Records()
		}
		return func(now time.Time) {
			for i, s := range segments {
				if s.loading = false; !p.retries(s, errs[i], now) {
					p.load(s, records[i], errs[i])
				}
			}
		}
	}, time.Time{}
}

// retries reports whether err is a reason to read s again later.
func (p *pager) retries(s *segment, err error, now time.Time) bool {
	if err == nil || errors.Is(err, spool.ErrUnreadable) {
		return false
	}
	// A shortage of descriptors says nothing about the file.
	if !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) {
		s.loadFailures++
	}
	p.warn(fmt.Errorf("the spool cannot be read from the disk: %w", err))
	p.notBefore = now.Add(loadRetry)
	return s.loadFailures < maxLoadTries
}

// load makes entries of the unloaded batches among records. Unloaded items that no
// record holds are lost, because of err or of damage.
func (p *pager) load(s *segment, records []*spool.Record, err error) {
	unloaded, summary := p.disk.takeUnloaded(s)
	var loaded spool.Ranges
	for _, r := range records {
		if waiting := r.Among(unloaded); len(waiting) > 0 {
			e := &Entry{Batch: r.Batch, waiting: waiting, record: r, kept: true}
			loaded.Add(r.Range())
			p.disk.add(e)
			p.listener.Loaded(e)
		}
	}
	if missing := unloaded.Without(loaded); len(missing) > 0 {
		p.lose(s, missing, summary, Unreadable(cmp.Or(err, s.file.Damaged())))
	}
	p.disk.count(s)
}

// drop gives up the unloaded batches of s without reading them.
func (p *pager) drop(s *segment, cause error) {
	unloaded, summary := p.disk.takeUnloaded(s)
	p.lose(s, unloaded, summary, cause)
	p.disk.count(s)
}

func (p *pager) lose(s *segment, items spool.Ranges, summary spool.Summary, cause error) {
	p.listener.Lost(items.Items(), summary.Oldest, summary.Newest, cause)
	p.spool.Discard(s.file, items)
}

// Unreadable returns err as the cause of a loss that the disk is to blame for.
func Unreadable(err error) error { return record.Typed("unreadable", err) }
