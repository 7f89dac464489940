package testkit

import (
	"context"
	"sync"
	"time"
)

// A Link has a capacity that concurrent transfers share, by taking turns with
// small pieces as TCP connections do. It works in real and in fake time.
type Link struct {
	// Rate is the bytes a second that pass while that many transfers are under way.
	Rate func(transfers int) float64
	// RoundTrip comes on top of each transfer.
	RoundTrip time.Duration

	mu        sync.Mutex
	transfers int
	freeAt    time.Time
}

// NewLink returns a link whose rate is constant.
func NewLink(bytesPerSecond float64, roundTrip time.Duration) *Link {
	return &Link{Rate: func(int) float64 { return bytesPerSecond }, RoundTrip: roundTrip}
}

// Transfer returns when that many bytes have crossed and been answered, or when
// ctx ends.
func (l *Link) Transfer(ctx context.Context, bytes int) error {
	l.count(1)
	// Each piece is booked from the end of the one before, so that a late timer
	// costs the link nothing.
	var err error
	at := time.Now()
	for left := bytes; left > 0 && err == nil; {
		var piece int
		piece, at = l.book(left, at)
		left -= piece
		err = sleep(ctx, time.Until(at))
	}
	if l.count(-1); err != nil {
		return err
	}
	return sleep(ctx, l.RoundTrip)
}

func (l *Link) count(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.transfers += change
}

// book reserves the link for up to 5 ms, not before from, and returns the bytes
// that cross and when they have.
func (l *Link) book(bytes int, from time.Time) (int, time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rate := l.Rate(l.transfers)
	if bytes = min(bytes, int(rate/200)+1); l.freeAt.Before(from) {
		l.freeAt = from
	}
	l.freeAt = l.freeAt.Add(time.Duration(float64(bytes) / rate * float64(time.Second)))
	return bytes, l.freeAt
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
