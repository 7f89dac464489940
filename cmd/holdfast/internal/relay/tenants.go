package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/receive"
	"github.com/holdfast/holdfast/internal/times"
)

// idleAfter is when a tenant that nobody sends to gives its place to a new one.
var idleAfter = time.Minute

// leastRest is how long a refused tenant that lost its place waits for another. In an
// outage all are refused, and would otherwise change places with every request.
var leastRest = 5 * time.Second

const tooManyTenants = "too_many_tenants"

var errStopping = receive.Unavailable("stopping", "the relay is stopping")

// tenants is the bounded set of open tenants. The one without headers is always
// among them, and does not count toward the bound.
type tenants struct {
	max int
	// several says that senders can name a tenant.
	several bool
	// lock is held for all use of dirs, and so while the set changes.
	lock *diskLock
	dirs *directories
	log  *slog.Logger

	mu   sync.Mutex
	byID map[tenantID]*tenant // nil once closed
	// resting holds the tenants that were refused when they lost their places.
	resting map[tenantID]rest
}

// A rest is how long a tenant stays closed.
type rest struct {
	// hintEnds is the end of the pause that the backend asked for, of which new pipelines
	// would not know.
	hintEnds time.Time
	// until is when it may have a place again.
	until time.Time
}

func openTenants(s *settings, lock *diskLock, dirs *directories, log *slog.Logger) (*tenants, error) {
	first, err := dirs.open("")
	return &tenants{
		max: s.maxTenants, several: len(s.passHeaders) > 0, lock: lock, dirs: dirs, log: log,
		byID: map[tenantID]*tenant{"": first}, resting: map[tenantID]rest{},
	}, err
}

func (ts *tenants) export(ctx context.Context, id tenantID, signal *encode.Signal, payload encode.Payload) error {
	t, err := ts.acquire(id)
	if t == nil && err == nil {
		if err = ts.openForSender(ctx, id); err == nil {
			t, err = ts.acquire(id)
		}
	}
	if t == nil {
		return cmp.Or(err, ts.full(time.Second)) // it has lost its place already
	}
	defer ts.release(t)
	return t.export(ctx, signal, payload)
}

// acquire returns the tenant if it is open. It is then not idle until it is released.
func (ts *tenants) acquire(id tenantID) (*tenant, error) {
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

func (ts *tenants) release(t *tenant) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.exports, t.lastUsed = t.exports-1, time.Now()
}

// get returns nil unless the tenant is open.
func (ts *tenants) get(id tenantID) *tenant {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.byID[id]
}

func (ts *tenants) openForSender(ctx context.Context, id tenantID) error {
	if ts.lock.hangs() {
		return errDiskHangs
	}
	ctx, cancel := context.WithTimeoutCause(ctx, diskWait, errDiskHangs)
	defer cancel()
	return ts.lock.do(ctx, func() error { return ts.open(id, time.Now()) })
}

// open gives a tenant a place, as if it was last used at that time. Its caller has the lock.
func (ts *tenants) open(id tenantID, used time.Time) error {
	if ts.get(id) != nil {
		return nil
	}
	leaving, refused, err := ts.makeRoom(id, time.Now())
	if err != nil {
		return err
	}
	if leaving != nil {
		ts.close(leaving, refused)
	}
	t, err := ts.dirs.open(id)
	if err != nil {
		return receive.Unavailable("spool_unwritable", err.Error())
	}
	ts.mu.Lock()
	stopped := ts.byID == nil
	if !stopped {
		t.lastUsed, ts.byID[id] = used, t
	}
	ts.mu.Unlock()
	if stopped {
		ts.close(t, false) // or what it has begun to send would go again in the drain
		return errStopping
	}
	return nil
}

// close takes a tenant that is not in the set. Unless it is in a hurry, it gives the
// backend a moment to hear of the tenant's losses.
func (ts *tenants) close(t *tenant, hurry bool) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if hurry {
		cancel()
	}
	if _, err := ts.dirs.close(ctx, t); err != nil {
		ts.log.Warn("closing a tenant", "error", flagNames.Describe(err))
	}
	ts.dirs.show(t.id)
}

// makeRoom takes a tenant out of the set for id, if the set is full. That is the least
// recently used of those that are idle, or of which the backend takes nothing. One that
// is working off a backlog always stays.
func (ts *tenants) makeRoom(id tenantID, now time.Time) (leaving *tenant, refused bool, err error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	switch until := ts.resting[id].until; {
	case ts.byID == nil:
		return nil, false, errStopping
	case now.Before(until):
		return nil, false, ts.full(until.Sub(now))
	case len(ts.byID) <= ts.max:
		return nil, false, nil
	}
	for _, t := range slices.SortedFunc(maps.Values(ts.byID), func(a, b *tenant) int { return a.lastUsed.Compare(b.lastUsed) }) {
		idle := t.exports == 0 && now.Sub(t.lastUsed) >= idleAfter
		if p := t.progress(); t.id != "" && !p.draining && (idle || p.refused && !p.served) {
			delete(ts.byID, t.id)
			maps.DeleteFunc(ts.resting, func(_ tenantID, r rest) bool { return !now.Before(r.until) })
			if p.refused {
				ts.resting[t.id] = rest{p.hintEnds, times.Later(p.nextTry, now.Add(leastRest))}
			}
			return t, p.refused, nil
		}
	}
	return nil, false, ts.full(time.Second)
}

func (ts *tenants) full(wait time.Duration) error {
	return &receive.Refusal{
		Status: http.StatusServiceUnavailable, Problem: tooManyTenants, RetryAfter: wait,
		Message: fmt.Sprintf("%d other tenants are active, which is all that --max-tenants allows", ts.max),
	}
}

// restOf returns the zero value for a tenant that need not stay closed.
func (ts *tenants) restOf(id tenantID) rest {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.resting[id]
}

// vacancies returns how many more tenants fit.
func (ts *tenants) vacancies() int {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.max + 1 - len(ts.byID)
}

// refusing returns why senders had better go to another relay, or nil. Where there
// may be several tenants, one that has filled its share of the spool is no reason.
func (ts *tenants) refusing() error {
	if ts.lock.hangs() {
		return errDiskHangs
	}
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

// takeAll empties the set for good, and leaves closing the tenants to its caller.
func (ts *tenants) takeAll() map[tenantID]*tenant {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	all := ts.byID
	ts.byID = nil
	return all
}
