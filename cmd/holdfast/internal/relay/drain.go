package relay

import (
	"context"
	"errors"
	"sync"
	"time"
)

// closeGrace is how long after the end of a drain the relay still waits for its disk.
const closeGrace = 3 * time.Second

// A drain is the relay's last chance to send, since its disk may vanish with it.
type drain struct {
	tenants *tenants
	lock    *diskLock
	dirs    *directories
	// atOnce is how many closed tenants are opened at a time.
	atOnce int

	mu   sync.Mutex
	left remains
	err  error
}

// remains is what a drain leaves in the spool.
type remains struct {
	items int64
	// untried is the number of tenants whose data was neither sent nor counted.
	untried int
}

// run closes all tenants at once, and gives those that were closed already their turn.
// It returns as soon as nothing is left, or else at the deadline.
func (d *drain) run(deadline time.Time) (remains, error) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	diskCtx, cancel := context.WithDeadlineCause(context.Background(), later(deadline, time.Now()).Add(closeGrace), errDiskHangs)
	defer cancel()

	open := d.tenants.takeAll()
	var closing sync.WaitGroup
	for _, t := range open {
		closing.Go(func() { d.close(ctx, t) })
	}
	closing.Go(func() { d.fail(d.lock.do(diskCtx, func() error { return d.sendClosed(ctx, open) })) })
	done := make(chan struct{})
	go func() {
		closing.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-diskCtx.Done():
		d.fail(errDiskHangs)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.left, d.err
}

// sendClosed divides the time among the tenants that have data and are not in open.
func (d *drain) sendClosed(ctx context.Context, open map[tenantID]*tenant) error {
	ids, err := d.dirs.list()
	var waiting []tenantID
	for _, id := range ids {
		if open[id] == nil && d.dirs.measure(id, nil).hasData() {
			waiting = append(waiting, id)
		}
	}
	deadline, _ := ctx.Deadline()
	var sending sync.WaitGroup
	for first := range min(d.atOnce, len(waiting)) {
		sending.Go(func() {
			for i := first; i < len(waiting); i += d.atOnce {
				turnsLeft := (len(waiting)-1-i)/d.atOnce + 1
				turn, cancel := context.WithTimeout(ctx, time.Until(deadline)/time.Duration(turnsLeft))
				d.send(turn, waiting[i])
				cancel()
			}
		})
	}
	sending.Wait()
	return err
}

func (d *drain) send(ctx context.Context, id tenantID) {
	deadline, _ := ctx.Deadline()
	if nextTry := d.tenants.restOf(id).nextTry; ctx.Err() == nil && nextTry.Before(deadline) {
		time.Sleep(time.Until(nextTry))
		if t, err := d.dirs.open(id); err == nil { // or else the scans have reported why
			d.close(ctx, t)
			return
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.left.untried++
}

func (d *drain) close(ctx context.Context, t *tenant) {
	items, err := d.dirs.close(ctx, t)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.left.items, d.err = d.left.items+items, errors.Join(d.err, err)
}

func (d *drain) fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !errors.Is(d.err, err) {
		d.err = errors.Join(d.err, err)
	}
}
