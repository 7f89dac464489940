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
	warn     func(kind string, err error)
	// notBefore delays the next load after one has failed.
	notBefore time.Time
}

// unload forgets the entries in the middle of the backlog, and the newest deferred
// ones, if there are too many. Such a batch starts its count of attempts again.
func (p *pager) unload() {
	p.unloadFrom(&p.disk.ready, window)
	p.unloadFrom(&p.disk.deferred, 0)
}

func (p *pager) unloadFrom(x *index, keepNewest int) {
	if len(x.entries) <= maxEntries+p.entries.pins {
		return
	}
	entries := slices.SortedFunc(slices.Values(x.entries), func(a, b *Entry) int { return cmp.Compare(a.ID, b.ID) })
	for _, e := range entries[2*window+p.entries.pins : len(entries)-keepNewest] {
		if e.pins == 0 && p.disk.unload(e) {
			e.removed = true
			p.listener.Unloaded(e)
		}
	}
}

// due returns the oldest pages of each index that is running out of entries.
func (p *pager) due() (pages []*page) {
	for _, x := range p.disk.indexes() {
		if len(x.pages) == 0 || x.entriesAhead() >= window+p.entries.pins {
			continue
		}
		for i, batches := 0, 0; i < len(x.pages) && batches < window; i++ {
			batches, pages = batches+x.pages[i].summary.Batches, append(pages, x.pages[i])
		}
	}
	return pages
}

// next returns the task that loads the oldest unloaded batches, if it is time to.
func (p *pager) next(now time.Time) (task, time.Time) {
	pages := p.due()
	if len(pages) == 0 {
		return nil, time.Time{}
	}
	if now.Before(p.notBefore) {
		return nil, p.notBefore
	}
	for _, page := range pages {
		page.loading = true
	}
	return func() func(time.Time) {
		records, errs := make([][]*spool.Record, len(pages)), make([]error, len(pages))
		for i, page := range pages {
			records[i], errs[i] = page.segment.file.Records()
		}
		return func(now time.Time) {
			for i, page := range pages {
				if page.loading = false; !p.retries(page, errs[i], now) {
					p.load(page, records[i], errs[i], now)
				}
			}
		}
	}, time.Time{}
}

// retries reports whether err is a reason to read the page again later.
func (p *pager) retries(page *page, err error, now time.Time) bool {
	if err == nil || errors.Is(err, spool.ErrUnreadable) {
		return false
	}
	// A shortage of descriptors says nothing about the file.
	if !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) {
		page.loadFailures++
	}
	p.warn("read", fmt.Errorf("the spool cannot be read from the disk: %w", err))
	p.notBefore = now.Add(loadRetry)
	return page.loadFailures < maxLoadTries
}

// load makes entries of the page's batches among records. Items that no record holds
// are lost, because of err or of damage.
func (p *pager) load(page *page, records []*spool.Record, err error, now time.Time) {
	p.disk.removePage(page)
	var loaded spool.Ranges
	for _, r := range records {
		if waiting := r.Among(page.items); len(waiting) > 0 {
			e := &Entry{Batch: r.Batch, waiting: waiting, record: r, kept: true, deferred: page.index.deferred}
			if !spool.Credible(e.Born, now) {
				e.Born = page.summary.Newest
			}
			loaded.Add(r.Range())
			p.disk.add(e)
			p.listener.Loaded(e)
		}
	}
	if missing := page.items.Without(loaded); len(missing) > 0 {
		p.lose(page, missing, Unreadable(cmp.Or(err, page.segment.file.Damaged())))
	}
	p.disk.count(page.segment)
}

// drop gives up the batches of a page without reading them.
func (p *pager) drop(page *page, cause error) {
	p.disk.removePage(page)
	p.lose(page, page.items, cause)
	p.disk.count(page.segment)
}

func (p *pager) lose(page *page, items spool.Ranges, cause error) {
	p.listener.Lost(items.Items(), page.summary.Oldest, page.summary.Newest, cause)
	p.spool.Discard(page.segment.file, items)
}

// Unreadable returns err as the cause of a loss that the disk is to blame for.
func Unreadable(err error) error { return record.Typed("unreadable", err) }
