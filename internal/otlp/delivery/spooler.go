package delivery

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
)

const (
	// longestCall bounds an export call's wait for the response and the disk together. The
	// disk gets at least shortestWrite, even if the response has taken all of that.
	longestCall   = time.Second
	shortestWrite = 250 * time.Millisecond
	// handOverWrite is how long a processor waits for the disk, while its own queue fills.
	handOverWrite = 50 * time.Millisecond
)

// writePatience returns how long a call that began at that time may wait for the disk.
func writePatience(began time.Time) time.Duration {
	return max(longestCall-time.Since(began), shortestWrite)
}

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
// backlog, compresses it. It is called without the lock, and waits no longer than
// patience for the write. The error is a *spoolError.
func (s *spooler) spoolOrCompress(c *call, patience time.Duration) error {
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
	if err := s.files.Write(&c.ref, patience); err != nil {
		return &spoolError{fmt.Sprintf("%d %s are kept in memory but", b.Items, s.noun), err}
	}
	if err := s.files.Commit(); err != nil {
		return &spoolError{fmt.Sprintf("%d %s are written but perhaps", b.Items, s.noun), err}
	}
	return nil
}
