package tcp

import "sync/atomic"

// A signal is a flag that one goroutine at a time can wait for. It takes only
// atomic operations while nobody waits, since it is raised for every connection.
// The zero value is clear.
type signal struct {
	raised  atomic.Bool
	watcher atomic.Pointer[chan struct{}]
}

func (s *signal) raise() {
	s.raised.Store(true)
	if watcher := s.watcher.Swap(nil); watcher != nil {
		close(*watcher)
	}
}

func (s *signal) clear() { s.raised.Store(false) }

// watch returns a channel that is closed once the flag is raised.
func (s *signal) watch() <-chan struct{} {
	watcher := make(chan struct{})
	s.watcher.Store(&watcher)
	if s.raised.Load() {
		s.raise()
	}
	return watcher
}
