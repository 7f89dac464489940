package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/worker"
)

const (
	// writeRetry is the wait after the spool has failed a write.
	writeRetry = 200 * time.Millisecond
	// maxPerTask keeps a task short, since what it pins cannot be evicted.
	maxPerTask = 16
)

// A compressor finishes what export calls left undone. Without a spool it compresses
// the entries that came before there was a backlog. With one it also writes the
// entries that could not be written.
type compressor struct {
	entries   *Entries
	memory    *memory
	writer    *writer
	warn      func(kind string, err error)
	notBefore time.Time
}

func (c *compressor) hasUnwritten() bool { return c.memory.toDisk && c.memory.pending.Len() > 0 }

func (c *compressor) next(backlog bool, now time.Time) (task, time.Time) {
	write := c.memory.toDisk
	if c.memory.pending.Len() == 0 || !write && !backlog && !c.memory.crowded(0) {
		return nil, time.Time{}
	}
	if now.Before(c.notBefore) {
		return nil, c.notBefore
	}
	var refs []Ref
	for place := c.memory.pending.Front(); place != nil && len(refs) < maxPerTask; place = place.Next() {
		refs = append(refs, c.entries.Pin(place.Value.(*Entry)))
	}
	return func() func(time.Time) {
		var err error
		for i := 0; i < len(refs) && err == nil; i++ {
			if refs[i].Compress(); write {
				err = c.writer.writeWithin(worker.Grace, &refs[i])
			}
		}
		if err != nil && !errors.Is(err, ErrSlowDisk) { // which the writer reports
			c.warn("write", fmt.Errorf("the spool cannot be written, so data waits in memory until it can: %w", err))
		}
		return func(now time.Time) {
			for i := range refs {
				c.entries.Unpin(&refs[i])
			}
			if err != nil {
				c.notBefore = now.Add(writeRetry)
			}
		}
	}, time.Time{}
}
