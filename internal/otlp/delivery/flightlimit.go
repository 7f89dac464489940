package delivery

import (
	"sync"
	"sync/atomic"
	"time"
)

// flightRetry is when a sender that met the limit looks again. The request that
// makes room may be another pipeline's, and pipelines know nothing of each other.
const flightRetry = 10 * time.Millisecond

// A FlightLimit bounds the bytes that requests in flight hold in memory. Pipelines
// may share one. A nil limit allows everything.
type FlightLimit struct {
	bytes int64
	used  atomic.Int64
	// starting lets one pipeline at a time start requests, so that only one request
	// can pass the limit.
	starting sync.Mutex
}

// NewFlightLimit returns a limit at which requests stop starting. A pipeline with
// none in flight may go on to twice that, so that another's backlog does not starve it.
func NewFlightLimit(bytes int64) *FlightLimit { return &FlightLimit{bytes: bytes} }

func (l *FlightLimit) lock() {
	if l != nil {
		l.starting.Lock()
	}
}

func (l *FlightLimit) unlock() {
	if l != nil {
		l.starting.Unlock()
	}
}

func (l *FlightLimit) allows(first bool) bool {
	return l == nil || l.used.Load() < l.bytes || first && l.used.Load() < 2*l.bytes
}

// add counts a request as it starts, or with a sign of -1 as it ends. Even for a
// part of a batch, all of it is read.
func (l *FlightLimit) add(r *request, sign int64) {
	if l == nil {
		return
	}
	for _, b := range r.batches {
		l.used.Add(sign * int64(b.Size))
	}
}
