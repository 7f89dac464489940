package web

import (
	"net/http"
	"sync"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/holdfast/holdfast/resilience"
)

// maxClientWait is how long, in all, a request may hold a place while it waits for
// its client. Most reads and writes are brief, and to free the place for each of
// them would let in many more requests than there are places.
const maxClientWait = 500 * time.Millisecond

// A place is one request's place in a bulkhead. It is safe for concurrent use.
type place struct {
	bulkhead *resilience.Bulkhead

	mu       sync.Mutex
	freed    bool // until Resume, or for good once left is true
	left     bool
	pauses   int
	pausedAt time.Time
	waited   time.Duration // in finished pauses
	timer    *time.Timer
}

// Pause says that the request is waiting for its client, until Resume. Pauses may
// overlap.
func (p *place) Pause() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pauses++; p.pauses > 1 || p.left {
		return
	}
	p.pausedAt = time.Now()
	switch remaining := maxClientWait - p.waited; {
	case remaining <= 0:
		p.free()
	case p.timer == nil:
		p.timer = time.AfterFunc(remaining, p.freeIfPaused)
	default:
		p.timer.Reset(remaining)
	}
}

// Resume ends a pause. A handler that has begun cannot be refused, so it takes a
// place even if none is free.
func (p *place) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pauses--; p.pauses > 0 || p.left {
		return
	}
	p.timer.Stop()
	p.waited += time.Since(p.pausedAt)
	if p.freed {
		p.bulkhead.ForceAcquire()
		p.freed = false
	}
}

// leave gives the place up for good. It may be called again.
func (p *place) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.left = true
	p.free()
}

func (p *place) freeIfPaused() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pauses > 0 {
		p.free()
	}
}

func (p *place) free() {
	if !p.freed {
		p.freed = true
		p.bulkhead.Release()
	}
}

// wrap returns a writer that has the same optional interfaces as w. It pauses p
// during each write, and leaves p when a stream begins.
func (p *place) wrap(w http.ResponseWriter) http.ResponseWriter {
	hooks := streamHooks(p.leave)
	hooks.Write = func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc { return pausing(p, next) }
	hooks.WriteString = func(next httpsnoop.WriteStringFunc) httpsnoop.WriteStringFunc { return pausing(p, next) }
	hooks.ReadFrom = func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc { return pausing(p, next) }
	onFlushed := hooks.FlushError
	hooks.FlushError = func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
		return onFlushed(func() error {
			p.Pause()
			defer p.Resume()
			return next()
		})
	}
	return httpsnoop.Wrap(withFlushAndHijack(w), hooks)
}

func pausing[Data, Count any](p *place, write func(Data) (Count, error)) func(Data) (Count, error) {
	return func(data Data) (Count, error) {
		p.Pause()
		defer p.Resume()
		return write(data)
	}
}
