package delivery

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/transport/otlp/internal/spool"
)

// replay queues what an earlier run left in the spool.
func (p *Pipeline) replay(found spool.Contents, now time.Time) {
	for _, f := range found.Files {
		b := &batch{id: f.Seq, born: f.Born(), items: f.Items, size: f.Bytes, onDisk: true}
		p.queue.push(b)
		p.queue.charge(b)
		p.books.Queued += int64(b.items)
		p.behind = true
	}
	if n := len(found.Unknown); n > 0 {
		p.notices.warning = p.named(fmt.Errorf("the spool holds %d files that are not batches of this release, such as %q; they are left alone", n, found.Unknown[0]))
	}
	// Before anything is sent: the limit may be smaller than it was.
	p.evict(now)
}

// store moves b to the spool. It unlocks while it writes, and b may be sent
// and finished meanwhile.
func (p *Pipeline) store(b *batch) error {
	file, data := b.file(), b.data
	b.writing = true
	p.mu.Unlock()
	err := p.spool.Write(file, data)
	p.mu.Lock()
	b.writing = false
	switch {
	case err != nil:
	case b.finished():
		p.unstore(file)
	default:
		b.onDisk, b.data = true, nil
	}
	return err
}

func (p *Pipeline) unstore(file spool.File) {
	p.removals.post(func() {
		if err := p.spool.Remove(file); err != nil {
			p.warn(p.named(fmt.Errorf("a finished batch stays in the spool, and the next start will send it: %w", err)))
		}
	})
}

// unstoreDelivered removes a request's files before its slot is free again, so
// that removals keep up with a drain and a crash repeats only what was in
// flight. It runs without the lock. A failure is left to unstore.
func (p *Pipeline) unstoreDelivered(f *flight) {
	for i, part := range f.parts {
		if part.data == nil && part.hi == part.file.Items {
			f.parts[i].removed = p.spool.Remove(part.file) == nil
		}
	}
}

// expire drops the batches that are too old, and returns when the next is.
func (p *Pipeline) expire(now time.Time) time.Time {
	for b := range p.queue.all() {
		if !b.idle() {
			continue
		}
		if at := b.born.Add(p.cfg.MaxAge); now.Before(at) {
			return at
		}
		p.abandon(b, errExpired, now)
	}
	return time.Time{}
}

// evict drops the oldest batches until the queue is within its limits.
func (p *Pipeline) evict(now time.Time) {
	for b := range p.queue.overflow() {
		switch {
		case b.cost == 0:
			p.abandon(b, errOverQueue, now)
		case b.onDisk:
			p.abandon(b, errSpoolFull, now)
		default:
			p.abandon(b, errQueueFull, now)
		}
	}
}
