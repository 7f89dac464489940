package spool

import (
	"sync"
	"time"
)

// A chore runs a function in the background when asked, one run at a time.
// Requests made before a run begins are all served by it.
type chore struct {
	run func()
	// running is held for the length of a run.
	running sync.Mutex

	mu      sync.Mutex
	due     time.Time // zero unless a run is to come
	timer   *time.Timer
	stopped bool
}

// within asks for a run that begins no later than d from now.
func (c *chore) within(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := time.Now().Add(d)
	if !c.stopped && (c.due.IsZero() || due.Before(c.due) && c.timer.Stop()) {
		c.due = due
		if d > 0 {
			c.timer = time.AfterFunc(d, c.fire)
		} else {
			// Timers that are already due can crash a user's synctest tests under
			// the race detector of Go 1.26.
			go c.fire()
		}
	}
}

func (c *chore) fire() {
	c.running.Lock()
	defer c.running.Unlock()
	c.mu.Lock()
	stopped := c.stopped
	c.due = time.Time{}
	c.mu.Unlock()
	if !stopped {
		c.run()
	}
}

// stop waits for a run in progress, and allows no more.
func (c *chore) stop() {
	c.running.Lock()
	defer c.running.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	if c.timer != nil {
		c.timer.Stop()
	}
}
