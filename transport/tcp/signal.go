package tcp

import "sync/atomic"

// A signal is a flag that one goroutine at a time can wait for. It takes only
// atomic operations while nobody waits, since it is raised for every connection.
type signal struct {
	raised, watched atomic.Bool
	wake            chan struct{} // has a capacity of 1
}

func (s *signal) raise() {
	s.raised.Store(true)
	if s.watched.Swap(false) {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

func (s *signal) clear() { s.raised.Store(false) }

// watch returns a channel that receives a value once the flag is raised.
func (s *signal) watch() <-chan struct{} {
	select {
	case <-s.wake: // left over from an earlier wait
	default:
	}
	s.watched.Store(true)
	if s.raised.Load() {
		s.raise()
	}
	return s.wake
}
