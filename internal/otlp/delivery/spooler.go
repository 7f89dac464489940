package delivery

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
)

// A spooler prepares a batch for waiting, on its caller's goroutine.
type spooler struct {
	monitor   *monitor
	entries   *store.Entries
	files     *store.Files
	scheduler *schedule.Scheduler
	noun      string
}

// A spoolError says why a batch is not safely in the spool.
type spoolError struct {
	state string
	cause error
}

func (e *spoolError) Error() string   { return fmt.Sprintf("%s %v: %v", e.state, ErrNotSpooled, e.cause) }
func (e *spoolError) Unwrap() []error { return []error{ErrNotSpooled, e.cause} }

// spoolOrCompress writes the batch of c to the spool if it is still needed or, in a
// backlog, compresses it. It is called without the lock. The error is a *spoolError.
func (s *spooler) spoolOrCompress(c *call) error {
	b := c.batch
	var waits, compress bool
	s.monitor.locked(func(time.Time) {
		waits = !b.Finished()
		compress = waits && s.entries.ShouldCompress(b.entry, s.scheduler.Behind())
	})
	if compress {
		c.ref.Compress()
	}
	if !waits || !s.files.HasSpool() {
		return nil
	}
	if err := c.ref.Write(); err != nil {
		return &spoolError{fmt.Sprintf("%d %s are kept in memory but", b.Items, s.noun), err}
	}
	if err := s.files.Commit(); err != nil {
		return &spoolError{fmt.Sprintf("%d %s are written but perhaps", b.Items, s.noun), err}
	}
	return nil
}
