package web

import (
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/circuit"
)

// stallAfter is how long a client must have waited for its leaving to count
// against the server. Leaving sooner says nothing about the server.
const stallAfter = time.Second

// ErrStalled is the failure that a breaker is told of when a client gives up
// after waiting a second or more: for a handler behind [Circuit] to answer, or
// for more of a response whose length is known. Where such waits are normal, as
// in long polling, exclude it with resilience.WithFailureIf.
var ErrStalled = circuit.ErrStalled

// stallClock times a client's wait for a server. It is safe for concurrent use.
type stallClock struct {
	mu    sync.Mutex
	since time.Time // zero while the client is not waiting
}

func (c *stallClock) start() { c.set(time.Now()) }
func (c *stallClock) stop()  { c.set(time.Time{}) }

func (c *stallClock) set(since time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.since = since
}

// waited returns how long the client has been waiting, and whether it is.
func (c *stallClock) waited() (time.Duration, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.since.IsZero() {
		return 0, false
	}
	return time.Since(c.since), true
}

func (c *stallClock) running() bool {
	_, running := c.waited()
	return running
}

func (c *stallClock) stalled() bool {
	waited, _ := c.waited()
	return waited >= stallAfter
}
