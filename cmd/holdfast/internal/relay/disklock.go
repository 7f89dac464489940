package relay

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/delivery"
)

// diskWait is how long a sender waits for its tenant to be opened.
const diskWait = 2 * time.Second

// hungAfter is when work on the directories shows that the disk hangs.
var hungAfter = 5 * time.Second

var errDiskHangs = fmt.Errorf("%w: the disk does not answer in time", delivery.ErrSpoolUnwritable)

// A diskLock runs one piece of work on the spool's directories at a time. A disk can hang
// for good, so callers may stop waiting, and at most one goroutine is left behind.
type diskLock struct {
	taken chan struct{}
	since atomic.Pointer[time.Time] // nil while no work runs
}

func newDiskLock() *diskLock { return &diskLock{taken: make(chan struct{}, 1)} }

// do returns the error of work, or the cause of ctx if that ends first. Work that has
// begun goes on.
func (l *diskLock) do(ctx context.Context, work func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case l.taken <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	l.since.Store(new(time.Now()))
	done := make(chan error, 1)
	go func() {
		done <- work()
		l.since.Store(nil)
		<-l.taken
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *diskLock) hangs() bool {
	since := l.since.Load()
	return since != nil && time.Since(*since) >= hungAfter
}
