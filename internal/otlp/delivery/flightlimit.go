package delivery

import (
	"sync"
	"sync/atomic"
)

// A FlightLimit bounds the bytes that requests in flight hold in memory. Pipelines
// may share one.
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

func (l *FlightLimit) allows(first bool) bool {
	used := l.used.Load()
	return used < l.bytes || first && used/2 < l.bytes
}

// add counts a request as it starts, or with a sign of -1 as it ends. Even for a
// part of a batch, all of it is read.
func (l *FlightLimit) add(r *request, sign int64) {
	for _, b := range r.batches {
		l.used.Add(sign * int64(b.Size))
	}
}
