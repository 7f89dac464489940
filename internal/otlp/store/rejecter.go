package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/record"
)

// A rejection is the items of an entry, from lo up to hi, that are to be set aside.
type rejection struct {
	ref    Ref
	lo, hi int
	reason error
}

// A rejecter sets rejected items aside.
type rejecter struct {
	store   *Store
	waiting []rejection
	// held is the memory that waiting keeps from being freed.
	held int64
	// unfinished counts those that wait, and those that a task has.
	unfinished int
}

func (r *rejecter) add(e *Entry, lo, hi int, reason error) {
	if r.held > r.store.cfg.QueueBytes {
		r.store.warn(fmt.Errorf("%d rejected items are not set aside, because the disk is too slow", hi-lo))
		return
	}
	e.asides++
	r.unfinished++
	r.held += int64(cap(e.raw)+e.packed.held()) + overhead
	r.waiting = append(r.waiting, rejection{r.store.Pin(e), lo, hi, reason})
}

func (r *rejecter) next() *Task {
	if len(r.waiting) == 0 {
		return nil
	}
	s, rejections := r.store, r.waiting
	r.waiting, r.held = nil, 0
	var written int
	return &Task{
		run: func() {
			var failure error
			for i := range rejections {
				if err := r.write(&rejections[i]); err != nil {
					failure = err
				} else {
					written += rejections[i].hi - rejections[i].lo
				}
			}
			// The copy must be safe before the original is marked as done with.
			if err := cmp.Or(s.spool.Sync(context.Background()), failure); err != nil {
				s.warn(fmt.Errorf("rejected data could not be set aside: %w", err))
			}
		},
		finish: func(time.Time) {
			r.unfinished -= len(rejections)
			s.census.items += int64(written)
			for i := range rejections {
				ref := &rejections[i].ref
				ref.entry.asides--
				s.Unpin(ref)
			}
		},
	}
}

func (r *rejecter) write(j *rejection) error {
	data, err := j.ref.Read()
	if err != nil {
		return err
	}
	b := j.ref.batch
	if j.hi-j.lo < b.Items {
		data = r.store.cfg.Slicer.Slice(data, j.lo, j.hi)
		b.Items, b.Size = j.hi-j.lo, len(data)
	}
	return r.store.spool.SetAside(b, record.Message(j.reason), r.store.codec.Compress(data))
}
