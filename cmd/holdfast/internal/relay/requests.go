package relay

import (
	"container/list"
	"io"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/receive"
)

// slowAfter is when a request gives way to a new one, if there are too many.
const slowAfter = time.Second

// requests bounds the requests in progress. One HTTP/2 connection can hold hundreds,
// so a few senders that stall could take every place. The connection of the oldest is
// closed then, which frees all of its places.
type requests struct {
	max int

	mu    sync.Mutex
	order list.List // of request, oldest first
}

type request struct {
	conn    io.Closer
	started time.Time
}

// begin takes a place, until end is called.
func (r *requests) begin(conn io.Closer, now time.Time) (end func(), err error) {
	place, slow := r.add(request{conn, now})
	if slow != nil {
		_ = slow.Close() // it may be closed already
	}
	if place == nil {
		return nil, receive.Unavailable("busy", "too many requests are in progress")
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.order.Remove(place) // which does nothing if it has given way
	}, nil
}

func (r *requests) add(latest request) (place *list.Element, slow io.Closer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if oldest := r.order.Front(); r.order.Len() >= r.max {
		if latest.started.Sub(oldest.Value.(request).started) < slowAfter {
			return nil, nil
		}
		slow = r.order.Remove(oldest).(request).conn
	}
	return r.order.PushBack(latest), slow
}
