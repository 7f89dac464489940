package tcp

import "sync/atomic"

// A cancelableLock is a mutex whose waiters can give up. Unlike a channel of
// capacity 1, it takes only atomic operations while nobody waits, which saves a
// measurable share of what a short connection costs.
type cancelableLock struct {
	// claims counts the holder and the waiters. One that gave up stays counted,
	// which only makes later callers take the lock through the channel.
	claims   atomic.Int64
	released chan struct{} // has a capacity of 1
}

// lock returns false, without the lock, if cancel is closed during a wait.
func (l *cancelableLock) lock(cancel <-chan struct{}) bool {
	if l.claims.Add(1) == 1 {
		return true
	}
	select {
	case <-l.released: // a free lock is taken even if cancel is closed
		return true
	default:
	}
	select {
	case <-l.released:
		return true
	case <-cancel:
		return false
	}
}

func (l *cancelableLock) unlock() {
	if l.claims.Add(-1) > 0 {
		l.released <- struct{}{}
	}
}
