package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/store"
)

// With SpoolOrRefuse, these say that a batch was not taken. It is still its
// sender's, and so is not counted as lost.
var (
	ErrSpoolFull       = errors.New("the spool is full")
	ErrSpoolUnwritable = errors.New("the spool cannot be written")
)

const (
	// lastResortWait is how long a call whose batch could not be written waits for
	// the backend instead.
	lastResortWait = time.Second
	// unwritableFor is how long a failed write speaks for the spool. Only another
	// batch can show that it works again, and none may come while it is thought not to.
	unwritableFor = 10 * time.Second
)

// admission decides whether the spool has room for another batch, and remembers why
// the latest was refused. It is used under the lock.
type admission struct {
	store *store.Store
	// promised is the size of the batches that are taken and not yet written.
	promised int64
	// refusedSize is that of the latest batch, if there was no room for it.
	refusedSize int
	writeErr    error
	writeFailed time.Time
}

// admit promises room for a batch, until settle.
func (a *admission) admit(size int) error {
	if !a.store.HasRoom(a.promised, size) {
		a.refusedSize = size
		return ErrSpoolFull
	}
	a.promised, a.refusedSize = a.promised+int64(size), 0
	return nil
}

// settle ends a promise. The error is that of a batch that is neither written nor
// delivered.
func (a *admission) settle(size int, writeErr error, now time.Time) {
	a.promised, a.writeErr, a.writeFailed = a.promised-int64(size), writeErr, now
}

// refusing returns why the latest batch would be refused again, or nil.
func (a *admission) refusing(now time.Time) error {
	switch {
	case a.refusedSize > 0 && !a.store.HasRoom(a.promised, a.refusedSize):
		return ErrSpoolFull
	case now.Sub(a.writeFailed) < unwritableFor:
		return a.writeErr
	}
	return nil
}

// Refusing returns why SpoolOrRefuse is turning batches away, or nil if it is not.
func (p *Pipeline) Refusing() (err error) {
	p.monitor.locked(func(now time.Time) { err = p.intake.admission.refusing(now) })
	return err
}

// spoolOrRefuse ends a call whose batch must be delivered or on disk. Any other
// batch is handed back, though a request in flight may still deliver it.
func (in *intake) spoolOrRefuse(ctx context.Context, c *call, reason error) (refusal error) {
	b, writeErr := c.batch, c.writeErr
	if writeErr != nil {
		until := time.Now().Add(lastResortWait)
		in.monitor.await(ctx, func(now time.Time) time.Time {
			if b.Finished() || in.closed || in.sender.destinations.Health().Failing || ctx.Err() != nil || !now.Before(until) {
				return time.Time{}
			}
			return until
		})
	}
	in.monitor.update(func(now time.Time) {
		in.release(c, now)
		if writeErr != nil && !b.Finished() {
			refusal = fmt.Errorf("%w: %w", ErrSpoolUnwritable, writeErr)
		}
		in.admission.settle(b.Size, refusal, now)
		if refusal == nil && !b.Finished() && !in.queue.store.Keep(b.entry) {
			refusal = store.ErrOversized
		}
		if refusal != nil {
			in.queue.handBack(b, refusal, now)
		} else if !b.Finished() && errors.Is(reason, errNoAnswer) {
			in.queue.scheduler.FallBehind()
		}
		b.call, b.Awaited = nil, false
	})
	if refusal != nil {
		return refusal // even after a loss of some items: a partial success would cost the rest
	}
	return c.losses.Err(in.cfg.Signal.Noun)
}
