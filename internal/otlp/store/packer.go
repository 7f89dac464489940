package store

import (
	"fmt"
	"time"
)

const (
	// writeRetry is the wait after the spool has failed a write.
	writeRetry = 200 * time.Millisecond
	// maxPerTask keeps a task short, since what it pins cannot be evicted.
	maxPerTask = 16
)

// A packer takes care of the entries that their export calls left as they were.
// With a spool it writes those that could not be written. Without one it
// compresses those that came while all was well.
type packer struct {
	store     *Store
	notBefore time.Time
}

func (p *packer) next(backlog bool, now time.Time) (*Task, time.Time) {
	s := p.store
	if s.memory.pending.Len() == 0 || !s.HasSpool() && !backlog && !s.memory.crowded(0) {
		return nil, time.Time{}
	}
	if now.Before(p.notBefore) {
		return nil, p.notBefore
	}
	var refs []Ref
	for place := s.memory.pending.Front(); place != nil && len(refs) < maxPerTask; place = place.Next() {
		refs = append(refs, s.Pin(place.Value.(*Entry)))
	}
	var err error
	return &Task{
		run: func() {
			for i := 0; i < len(refs) && err == nil; i++ {
				refs[i].Pack()
				if s.HasSpool() {
					err = refs[i].Write()
				}
			}
			if err != nil {
				s.warn(fmt.Errorf("the spool cannot be written, so data waits in memory until it can: %w", err))
			}
		},
		finish: func(now time.Time) {
			for i := range refs {
				s.Unpin(&refs[i])
			}
			if err != nil {
				p.notBefore = now.Add(writeRetry)
			}
		},
	}, time.Time{}
}
