package store

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
)

// exportDeferred adds n batches, defers each as it comes, and returns their IDs.
func (u *user) exportDeferred(n, noise int) (ids []uint64) {
	for range n {
		e := u.export(noise)
		u.Entries.SetDeferred(e, true)
		ids = append(ids, e.ID)
	}
	u.advance(true)
	return ids
}

func TestDeferredBatchesHoldUpNoOthersAndFewHaveEntries(t *testing.T) {
	check.SkipIfShort(t)
	check.InBubble(t, func(t *testing.T) {
		u := newUser(t, spooled(t))
		const bad, good = maxEntries + window, 2 * window
		for range bad + good {
			u.export(4)
		}
		u.restart(u.cfg)
		all := u.newest(bad + good)
		// Each gets its turn in order, though those before it stay.
		for i, id := range all {
			u.advance(true)
			e := u.entries[id]
			if e == nil || e.Deferred() || id > u.Entries.LoadedUpTo() || len(u.entries) > 2*maxEntries {
				t.Fatalf("batch %d has the entry %v, among %d", i, e, len(u.entries))
			}
			if i < bad {
				u.Entries.SetDeferred(e, true)
			} else {
				u.deliver(e, 2)
			}
		}
		loaded := slices.Sorted(maps.Keys(u.entries))
		check.Equal(t, "the oldest have entries", loaded[:window], all[:window])
		check.Equal(t, "some have none", len(loaded) <= maxEntries, true)
		check.Equal(t, "loaded up to", u.Entries.LoadedUpTo(), math.MaxUint64)
		check.Equal(t, "items queued", u.queued, 2*bad)
		check.Equal(t, "deferred items with no entry", u.Usage.UnloadedDeferred(), int64(2*(bad-len(loaded))))
		for i, id := range all[:bad] {
			u.advance(true)
			if e := u.entries[id]; e == nil || !e.Deferred() {
				t.Fatalf("deferred batch %d has the entry %v", i, e)
			}
			u.deliver(u.entries[id], 2)
		}
		check.Equal(t, "batches left", u.drain(), nil)
		check.Equal(t, "deferred items left", u.Usage.UnloadedDeferred(), 0)
		check.Equal(t, "space left", u.spaceOnDisk(), 0)
	})
}

func TestDeferredBatchesExpireWithOrWithoutAnEntry(t *testing.T) {
	check.SkipIfShort(t)
	check.InBubble(t, func(t *testing.T) {
		u, began := newUser(t, spooled(t)), time.Now()
		u.exportDeferred(maxEntries+10, 4)
		time.Sleep(time.Minute)
		u.export(4)
		check.Equal(t, "oldest", u.Usage.Oldest().Equal(began), true)
		time.Sleep(time.Hour - time.Minute)
		check.Equal(t, "batches", u.drain(), u.newest(1))
		check.Equal(t, "items lost", u.lost[errExpired], 2*(maxEntries+10))
	})
}

func TestDeferredBatchesAreEvictedFirst(t *testing.T) {
	onDisk := spooled(t)
	onDisk.SpoolBytes = 1 << 20 // a batch fills a segment
	for _, cfg := range []Config{{QueueBytes: 1 << 20, MaxAge: time.Hour}, onDisk} {
		u := newUser(t, cfg)
		want := []uint64{u.export(40_000).ID, u.exportDeferred(1, 40_000)[0]}
		u.Entries.SetDeferred(u.entries[want[1]], false)
		u.exportDeferred(15, 40_000)
		for u.queued > 2*len(want) && len(want) < 100 {
			want = append(want, u.export(40_000).ID)
		}
		check.Equal(t, "batches", u.drain(), want)
		check.Equal(t, "items lost", u.lost[errQueueFull]+u.lost[errSpoolFull], 30)
	}
}

func TestADeferredBatchIsNotEvictedWhereThatFreesNothing(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		cfg := spooled(t)
		cfg.SpoolBytes = 300 << 10
		u := newUser(t, cfg)
		for range 500 {
			u.export(700)
			u.exportDeferred(1, 700)
			if space := u.spaceOnDisk(); space > cfg.SpoolBytes {
				t.Fatalf("the spool takes %d bytes", space)
			}
		}
		kept := u.drain()
		check.Equal(t, "the newest batches", kept[len(kept)-300:], u.newest(300))
	})
}
