package delivery

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/resilience"
)

// A tokenFetcher asks the application's limiter for one token at a time. Asking
// records metrics, which must not happen under the lock, so a goroutine does it.
type tokenFetcher struct {
	limiter *resilience.Limiter
	monitor *monitor
	// These are used under the lock.
	fetching, ready bool
}

// allows uses up the token that is ready. If one is needed and none is, it starts to fetch
// one, until ctx ends.
func (t *tokenFetcher) allows(ctx context.Context, needed bool) bool {
	if t.ready || !needed || t.limiter == nil {
		t.ready = false
		return true
	}
	if !t.fetching {
		t.fetching = true
		go t.fetch(ctx)
	}
	return false
}

func (t *tokenFetcher) fetch(ctx context.Context) {
	for ctx.Err() == nil {
		wait := t.limiter.RetryAfter()
		if wait == 0 && t.limiter.Allow() {
			break
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	t.monitor.update(func(time.Time) { t.ready, t.fetching = true, false })
}
