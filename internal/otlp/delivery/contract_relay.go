package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
)

// With SpoolOrRefuse, these say that a batch was not taken. It is still its
// sender's, and so is not counted as lost.
var (
	ErrSpoolFull       = errors.New("the spool is full")
	ErrSpoolUnwritable = errors.New("the spool cannot be written")
)

// unwritableFor is how long /readyz fails after a write error. Only another batch
// can show that the spool works again, and none may come while it is not ready.
const unwritableFor = 10 * time.Second

var errSpoolHangs = fmt.Errorf("%w: %w", ErrSpoolUnwritable, store.ErrSlowDisk)

// spooledOrRefused is the relay's contract. A batch is delivered or on disk when its
// call returns, or else is handed back, though a request in flight may still deliver it.
type spooledOrRefused struct {
	monitor    *monitor
	intake     *intake
	spooler    *spooler
	queue      *queue
	scheduler  *schedule.Scheduler
	admission  *admission
	answerWait time.Duration
}

func (s *spooledOrRefused) export(ctx context.Context, c *call, payload encode.Payload) (refusal error) {
	var noRoom bool
	s.monitor.update(func(now time.Time) {
		if !s.intake.closed && payload.Items > 0 {
			refusal = s.admission.admit(len(payload.Data))
		}
		// If only others have filled the spool, the backend may still take the batch.
		if noRoom = refusal != nil && s.admission.spoolIsEmpty(); noRoom {
			refusal = nil
		}
		if refusal == nil {
			refusal = s.intake.enter(c, payload, now)
		}
		if c.batch != nil && (noRoom || s.intake.prompt()) {
			c.await()
		}
	})
	if c.batch == nil {
		return refusal
	}
	if noRoom {
		return s.deliverOrRefuse(ctx, c)
	}
	began := time.Now()
	reason := s.intake.wait(ctx, c, began.Add(s.answerWait))
	failure, unwritten := errors.AsType[*spoolError](s.spooler.spoolOrCompress(c, writePatience(began)))
	if unwritten { // only the backend can take it now
		s.monitor.awaitUntil(ctx, began.Add(longestCall), func() bool { return c.batch.Finished() || s.intake.closed || s.intake.failing() })
	}
	s.monitor.update(func(now time.Time) {
		var writeErr error
		s.intake.leave(c, func(b *batch) {
			switch {
			case unwritten:
				writeErr = fmt.Errorf("%w: %w", ErrSpoolUnwritable, failure.cause)
				refusal = writeErr
			case !s.queue.keep(b):
				refusal = store.ErrOversized
			case errors.Is(reason, errNoAnswer):
				s.scheduler.FallBehind()
			}
			if refusal != nil {
				s.queue.handBack(b, refusal, now)
				c.losses = nil // a partial success would cost the sender the rest
			}
		})
		s.admission.settle(c.batch.Size, writeErr, now)
	})
	return refusal
}

// deliverOrRefuse ends the call of a batch that may not be written.
func (s *spooledOrRefused) deliverOrRefuse(ctx context.Context, c *call) (refusal error) {
	_ = s.intake.wait(ctx, c, time.Now().Add(longestCall)) // the batch shows how it went
	s.monitor.update(func(now time.Time) {
		s.intake.leave(c, func(b *batch) {
			refusal, c.losses = ErrSpoolFull, nil
			s.queue.handBack(b, refusal, now)
		})
		if refusal == nil {
			s.admission.forget()
		}
	})
	return refusal
}

// LimitSpool allows the spool no more than that many bytes from now on, for a caller
// whose own limit covers several pipelines.
func (p *Pipeline) LimitSpool(bytes int64) {
	p.monitor.update(func(time.Time) { p.evictor.LimitSpool(bytes) })
}

// SpoolBytes returns what counts toward that limit.
func (r *reporter) SpoolBytes() (used int64) {
	r.monitor.locked(func(time.Time) { _, used = r.usage.Used() })
	return used
}

// admission decides whether the spool has room for another batch, and remembers why
// the latest was refused. It is used under the lock.
type admission struct {
	usage *store.Usage
	// files is nil unless batches are refused when they cannot be written.
	files *store.Files
	// promised is the size of the batches that are taken and not yet written.
	promised int64
	// refusedSize is that of the latest batch, if there was no room for it.
	refusedSize int
	writeErr    error
	writeFailed time.Time
}

// admit promises room for a batch, until settle.
func (a *admission) admit(size int) error {
	if !a.usage.HasRoom(a.promised, size) {
		a.refusedSize = size
		return ErrSpoolFull
	}
	a.promised, a.refusedSize = a.promised+int64(size), 0
	return nil
}

func (a *admission) spoolIsEmpty() bool {
	_, used := a.usage.Used()
	return used == 0
}

// forget notes that the latest batch was delivered, though it found no room.
func (a *admission) forget() { a.refusedSize = 0 }

// settle ends a promise. The error is that of a batch that is neither written nor
// delivered.
func (a *admission) settle(size int, writeErr error, now time.Time) {
	a.promised, a.writeErr, a.writeFailed = a.promised-int64(size), writeErr, now
}

// refusing returns why the latest batch would be refused again, or nil.
func (a *admission) refusing(now time.Time) error {
	switch {
	case a.refusedSize > 0 && !a.usage.HasRoom(a.promised, a.refusedSize):
		return ErrSpoolFull
	case a.files != nil && a.files.Hangs():
		return errSpoolHangs
	case now.Sub(a.writeFailed) < unwritableFor:
		return a.writeErr
	}
	return nil
}
