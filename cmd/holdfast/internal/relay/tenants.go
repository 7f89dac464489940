package relay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/tenantdir"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

// scanEvery bounds how long another relay's tenant goes unnoticed.
const scanEvery = 5 * time.Second

// idleAfter is when a tenant with nothing queued gives its place to a new one.
var idleAfter = time.Minute

var errStopping = receive.Unavailable("stopping", "the relay is stopping")

// tenants is the bounded set of open tenants. The one without headers is always
// among them, and does not count toward the bound.
type tenants struct {
	spool string
	max   int
	// several says that senders can name a tenant.
	several bool
	open    func(id tenantID, dir string) (*tenant, error)
	log     *slog.Logger
	// changing is held while a tenant is opened or closed, which waits for the disk.
	changing chan struct{}

	mu   sync.Mutex
	byID map[tenantID]*tenant // nil once closed
}

func openTenants(s *settings, open func(tenantID, string) (*tenant, error), log *slog.Logger) (*tenants, error) {
	ts := &tenants{spool: s.spool, max: s.maxTenants, several: len(s.passHeaders) > 0, open: open, log: log, changing: make(chan struct{}, 1)}
	first, err := open("", ts.dirOf(""))
	ts.byID = map[tenantID]*tenant{"": first}
	return ts, err
}

func (ts *tenants) dirOf(id tenantID) string {
	if id == "" {
		return ts.spool
	}
	return filepath.Join(ts.spool, tenantdir.Parent, string(id))
}

func (ts *tenants) export(ctx context.Context, id tenantID, signal *encode.Signal, payload encode.Payload) error {
	t, err := ts.acquire(ctx, id)
	if err != nil {
		return err
	}
	defer ts.release(t, time.Now())
	return t.pipelines.Export(ctx, signal, payload)
}

// acquire returns the tenant, which stays open until it is released.
func (ts *tenants) acquire(ctx context.Context, id tenantID) (*tenant, error) {
	if t, err := ts.find(id); t != nil || err != nil {
		return t, err
	}
	select {
	case ts.changing <- struct{}{}:
		defer func() { <-ts.changing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if t, err := ts.find(id); t != nil || err != nil {
		return t, err
	}
	idle, err := ts.makeRoom(time.Now())
	if err != nil {
		return nil, err
	}
	if idle != nil {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if err := ts.retire(closing, idle); err != nil {
			ts.log.Warn("closing an idle tenant", "error", err)
		}
	}
	t, err := ts.open(id, ts.dirOf(id))
	if err != nil {
		return nil, receive.Unavailable("spool_unwritable", err.Error())
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.exports, ts.byID[id] = 1, t
	return t, nil
}

func (ts *tenants) find(id tenantID) (*tenant, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byID == nil {
		return nil, errStopping
	}
	t := ts.byID[id]
	if t != nil {
		t.exports++
	}
	return t, nil
}

func (ts *tenants) release(t *tenant, used time.Time) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.exports, t.lastUsed = t.exports-1, used
}

// makeRoom takes an idle tenant out of the set, if the set is full.
func (ts *tenants) makeRoom(now time.Time) (*tenant, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if len(ts.byID) <= ts.max {
		return nil, nil
	}
	for id, t := range ts.byID {
		if id != "" && t.exports == 0 && now.Sub(t.lastUsed) >= idleAfter && t.queued() == 0 {
			delete(ts.byID, id)
			return t, nil
		}
	}
	return nil, receive.Unavailable("too_many_tenants", fmt.Sprintf("%d other tenants are active, which is all that --max-tenants allows", ts.max))
}

// retire closes a tenant, and removes its directory if that holds nothing.
func (ts *tenants) retire(ctx context.Context, t *tenant) error {
	err := t.close(ctx, ts.log)
	if t.id != "" {
		// These fail on a directory with data, or with another relay's lock.
		for _, signal := range encode.Signals {
			_ = os.Remove(filepath.Join(ts.dirOf(t.id), signal.Name))
		}
		_ = os.Remove(ts.dirOf(t.id))
	}
	return err
}

// keepScanning opens the tenants that have data in the spool, left by an earlier run
// or another relay, until ctx ends.
func (ts *tenants) keepScanning(ctx context.Context) {
	for reported := ""; ; {
		if err := ts.scan(ctx); err == nil {
			reported = ""
		} else if ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			ts.log.Warn("a tenant's data waits in the spool, and is not being sent", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(scanEvery):
		}
	}
}

func (ts *tenants) scan(ctx context.Context) error {
	entries, err := os.ReadDir(filepath.Join(ts.spool, tenantdir.Parent))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		id := tenantID(entry.Name())
		if ts.isOpen(id) || !ts.hasData(id) {
			continue
		}
		if _, valid := id.headers(); !valid {
			err = fmt.Errorf("the name of %s is not a tenant's headers", ts.dirOf(id))
		} else if t, openErr := ts.acquire(ctx, id); openErr != nil {
			err = fmt.Errorf("%s: %w", id, openErr)
		} else {
			ts.release(t, time.Time{})
		}
	}
	return err
}

func (ts *tenants) isOpen(id tenantID) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.byID[id] != nil
}

func (ts *tenants) hasData(id tenantID) bool {
	return slices.ContainsFunc(encode.Signals, func(signal *encode.Signal) bool {
		return spool.HasBatches(filepath.Join(ts.dirOf(id), signal.Name))
	})
}

// refusing returns why senders had better go to another relay, or nil. Where there
// may be several tenants, one that has filled its spool is no reason.
func (ts *tenants) refusing() error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.byID {
		for _, p := range t.pipelines {
			if err := p.Refusing(); err != nil && (!ts.several || !errors.Is(err, delivery.ErrSpoolFull)) {
				return err
			}
		}
	}
	return nil
}

// close closes every tenant, and gives the backend that long to take their data.
func (ts *tenants) close(grace time.Duration) error {
	ts.changing <- struct{}{}
	defer func() { <-ts.changing }()
	ts.mu.Lock()
	all := slices.Collect(maps.Values(ts.byID))
	ts.byID = nil
	ts.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	errs := make([]error, len(all))
	var wg sync.WaitGroup
	for i, t := range all {
		wg.Go(func() { errs[i] = ts.retire(ctx, t) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
