package tcp

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// A handlerContext is the result of context.WithCancel, made when it is first
// used. Many handlers never use theirs, and making it is much of what Serve adds
// to a connection.
type handlerContext struct {
	base *baseContexts

	once sync.Once
	made context.Context
	stop context.CancelFunc // nil if it was canceled unused
}

// baseContexts have the values of a server's context. The first never ends, and
// the second has been canceled.
type baseContexts struct{ endless, canceled context.Context }

func newBaseContexts(ctx context.Context) *baseContexts {
	endless := context.WithoutCancel(ctx)
	canceled, cancel := context.WithCancel(endless)
	cancel()
	return &baseContexts{endless, canceled}
}

func (c *handlerContext) get() context.Context {
	c.once.Do(func() { c.made, c.stop = context.WithCancel(c.base.endless) })
	return c.made
}

func (c *handlerContext) cancel() {
	c.once.Do(func() { c.made = c.base.canceled })
	if c.stop != nil {
		c.stop()
	}
}

func (*handlerContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *handlerContext) Done() <-chan struct{}     { return c.get().Done() }
func (c *handlerContext) Err() error                { return c.get().Err() }
func (c *handlerContext) Value(key any) any         { return c.get().Value(key) }

// String keeps package fmt from reading the fields while they are being set.
func (c *handlerContext) String() string { return fmt.Sprint(c.get()) }
