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

func (t *tokenFetcher) needed() bool { return t.limiter != nil }

// take uses up a token. If none is ready it starts to fetch one, until ctx ends.
func (t *tokenFetcher) take(ctx context.Context) bool {
	if t.ready {
		t.ready = false
		return true
	}
	if !t.fetching {
		t.fetching = true
		go t.fetch(ctx)
	}
	return false
}

// discard forgets a token that is no longer needed.
func (t *tokenFetcher) discard() { t.ready = false }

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
