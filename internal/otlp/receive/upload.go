package receive

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	chunkSize = 16 << 10
	// An upload that has not filled a chunk for stalledAfter gives way when memory
	// runs out. Those that want memory look for one every evictEvery, and free
	// evictChunks at a time.
	stalledAfter = 500 * time.Millisecond
	evictEvery   = 50 * time.Millisecond
	evictChunks  = 64
)

var errStalled = Unavailable("stalled", "the upload made no progress while others needed its memory")

type chunk [chunkSize]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// uploads shares memory among the bodies that are being read, a chunk at a time, so
// that a sender holds only as much as it has sent.
type uploads struct {
	taken chan struct{} // an element for each chunk in use

	mu      sync.Mutex
	reading map[*upload]progress
}

// progress is how many chunks an upload has, and since when.
type progress struct {
	chunks int
	since  time.Time
}

func newUploads(bytes int) *uploads {
	return &uploads{taken: make(chan struct{}, bytes/chunkSize), reading: map[*upload]progress{}}
}

// An upload is a body in memory.
type upload struct {
	pool   *uploads
	cancel context.CancelCauseFunc
	chunks []*chunk
	size   int
}

// read returns an upload that must be released, even with an error.
func (p *uploads) read(ctx context.Context, w http.ResponseWriter, body io.Reader) (*upload, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		// If w cannot do this, the server's own timeout ends the read.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now())
	})
	u := &upload{pool: p, cancel: cancel}
	err := u.fill(ctx, body)

	p.mu.Lock()
	delete(p.reading, u)
	p.mu.Unlock()
	if !stop() {
		<-interrupted // w must not be used once the handler has returned
	}
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		err = errStalled
	}
	return u, err
}

func (u *upload) fill(ctx context.Context, body io.Reader) error {
	for {
		if u.size == len(u.chunks)*chunkSize {
			if err := u.pool.take(ctx); err != nil {
				return err
			}
			u.chunks = append(u.chunks, chunks.Get().(*chunk))
			u.pool.mu.Lock()
			u.pool.reading[u] = progress{len(u.chunks), time.Now()}
			u.pool.mu.Unlock()
		}
		n, err := body.Read(u.chunks[len(u.chunks)-1][u.size%chunkSize:])
		u.size += n
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return Interrupted(err)
		}
	}
}

// Interrupted is the refusal of a body that could not be read. That is no fault of
// the data, so the sender should try again.
func Interrupted(err error) error {
	return errors.Join(Unavailable("interrupted", "reading the body: "+err.Error()), err)
}

// take waits for the right to a chunk.
func (p *uploads) take(ctx context.Context) error {
	select {
	case p.taken <- struct{}{}:
		return nil
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, memoryWait)
	defer cancel()
	for {
		select {
		case p.taken <- struct{}{}:
			return nil
		case <-ctx.Done():
			return errBusy
		case now := <-time.After(evictEvery):
			p.evict(now)
		}
	}
}

// evict cuts off the uploads that have been stalled for longest. One that waits for
// a chunk counts too, or large uploads could all wait for each other.
func (p *uploads) evict(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var stalled []*upload
	for u, latest := range p.reading {
		if now.Sub(latest.since) >= stalledAfter {
			stalled = append(stalled, u)
		}
	}
	slices.SortFunc(stalled, func(a, b *upload) int { return p.reading[a].since.Compare(p.reading[b].since) })
	for freed := 0; freed < evictChunks && len(stalled) > 0; stalled = stalled[1:] {
		freed += p.reading[stalled[0]].chunks
		delete(p.reading, stalled[0])
		stalled[0].cancel(errStalled)
	}
}

func (u *upload) release() {
	for _, c := range u.chunks {
		chunks.Put(c)
		<-u.pool.taken
	}
	u.chunks = nil
}

// pieces returns the body, as a reader too.
func (u *upload) pieces() *net.Buffers {
	pieces := make(net.Buffers, len(u.chunks))
	for i, c := range u.chunks {
		pieces[i] = c[:min(chunkSize, u.size-i*chunkSize)]
	}
	return &pieces
}

// appendTo appends the bytes from lo up to hi, as far as the body has them.
func (u *upload) appendTo(b []byte, lo, hi int) []byte {
	for lo, hi = max(lo, 0), min(hi, u.size); lo < hi; {
		piece := u.chunks[lo/chunkSize][lo%chunkSize:]
		piece = piece[:min(len(piece), hi-lo)]
		b, lo = append(b, piece...), lo+len(piece)
	}
	return b
}
