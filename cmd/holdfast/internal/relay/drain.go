package relay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/times"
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
	line []turn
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
	diskCtx, cancel := context.WithDeadlineCause(context.Background(), times.Later(deadline, time.Now()).Add(closeGrace), errDiskHangs)
	defer cancel()

	open := d.tenants.takeAll()
	var closing sync.WaitGroup
	for _, t := range open {
		closing.Go(func() { d.close(ctx, t, new(turn)) })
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

// A turn is a closed tenant's place in the line of those that wait to be opened.
type turn struct {
	id        tenantID
	notBefore time.Time
	// left is what the drain has counted for the tenant so far.
	left remains
}

// sendClosed opens, atOnce at a time, the tenants that have data and are not in open.
func (d *drain) sendClosed(ctx context.Context, open map[tenantID]*tenant) error {
	ids, err := d.dirs.list()
	deadline, _ := ctx.Deadline()
	for _, id := range ids {
		if open[id] == nil && d.dirs.measure(id, nil).hasData() {
			t := turn{id: id, notBefore: d.tenants.restOf(id).hintEnds}
			d.count(&t, remains{untried: 1}, nil)
			d.line = append(d.line, t)
		}
	}
	share := max(time.Until(deadline)/time.Duration((len(d.line)+d.atOnce)/d.atOnce), time.Millisecond)
	var sending sync.WaitGroup
	for range min(d.atOnce, len(d.line)) {
		sending.Go(func() {
			for t, ok := d.next(deadline); ok; t, ok = d.next(deadline) {
				time.Sleep(time.Until(t.notBefore))
				d.send(ctx, t, share)
			}
		})
	}
	sending.Wait()
	return err
}

// next takes the earliest turn out of the line, if it can begin before the deadline.
func (d *drain) next(deadline time.Time) (turn, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	slices.SortStableFunc(d.line, func(a, b turn) int { return a.notBefore.Compare(b.notBefore) })
	if len(d.line) == 0 || !times.Later(d.line[0].notBefore, time.Now()).Before(deadline) {
		return turn{}, false
	}
	t := d.line[0]
	d.line = d.line[1:]
	return t, true
}

// send lets a tenant work off its backlog, however long that takes. One that is refused
// goes to the back of the line after its share of the time, if another is waiting.
func (d *drain) send(ctx context.Context, t turn, share time.Duration) {
	opened, err := d.dirs.open(t.id)
	if err != nil {
		return // the scans have reported why
	}
	ctx, giveWay := context.WithCancel(ctx)
	defer giveWay()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		d.close(ctx, opened, &t)
	}()
	for {
		select {
		case <-closed:
			return
		case <-time.After(share):
		}
		if d.anotherIsDue() && !opened.progress().draining {
			break
		}
	}
	giveWay()
	<-closed
	if t.left.items > 0 {
		t.notBefore = times.Later(opened.progress().hintEnds, time.Now())
		d.mu.Lock()
		defer d.mu.Unlock()
		d.line = append(d.line, t)
	}
}

func (d *drain) anotherIsDue() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.line, func(t turn) bool { return !time.Now().Before(t.notBefore) })
}

func (d *drain) close(ctx context.Context, opened *tenant, t *turn) {
	items, err := d.dirs.close(ctx, opened)
	d.count(t, remains{items: items}, err)
}

// count replaces what was counted for a tenant.
func (d *drain) count(t *turn, left remains, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.left = remains{d.left.items + left.items - t.left.items, d.left.untried + left.untried - t.left.untried}
	t.left, d.err = left, errors.Join(d.err, err)
}

func (d *drain) fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !errors.Is(d.err, err) {
		d.err = errors.Join(d.err, err)
	}
}
