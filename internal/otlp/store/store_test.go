package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

func TestMemoryIsCompressedOnlyForABacklogOrForRoom(t *testing.T) {
	u := newUser(t, Config{QueueBytes: 1 << 20, MaxAge: time.Hour})
	e := u.export(10_000)
	check.Equal(t, "compressed while all is well", e.compressed != nil, false)
	u.advance(true)
	if used, _ := u.Usage.Used(); used > 12_000 || e.raw != nil {
		t.Errorf("the batch takes %d bytes in a backlog", used)
	}
	for range 79 { // 1.6 MB
		u.export(10_000)
	}
	check.Equal(t, "batches", u.drain(), u.newest(80))
}

func TestALongBacklogHasFewEntriesAndLeavesInOrder(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		u, random := newUser(t, spooled(t)), rand.New(rand.NewPCG(1, 1))
		began, delivered := time.Now(), map[uint64]bool{}
		for i := range 3 * maxEntries {
			// Some leave ahead of their turn, whole or in part.
			if e := u.export(4); random.IntN(10) == 0 {
				u.deliver(e, 1+random.IntN(2))
				delivered[e.ID] = e.removed
			}
			if len(u.entries) > maxEntries {
				t.Fatalf("there are %d entries", len(u.entries))
			}
			if i == 2*maxEntries {
				queued := u.queued
				u.restart(u.cfg)
				check.Equal(t, "items and entries found", []int{u.queued, len(u.entries)}, []int{queued, 0})
				check.Equal(t, "oldest", u.Usage.Oldest().Equal(began), true)
			}
		}
		check.Equal(t, "order", u.drain(), slices.DeleteFunc(u.newest(len(u.sent)), func(id uint64) bool { return delivered[id] }))
		check.Equal(t, "space left", u.spaceOnDisk(), 0)
	})
}

func TestAnEntryFromTheSpoolTellsWhichItemsWait(t *testing.T) {
	u := newUser(t, spooled(t))
	u.export(10) // so that the segment and the batch number their items differently
	e := u.Entries.Add([]byte("nine items"), 9, false, time.Now())
	ref := u.Entries.Pin(e)
	u.Entries.Settle(e, 8, 9) // before it is on disk
	check.NoError(t, u.Files.Write(&ref, time.Minute))
	ref.Delivered(4, 5)
	u.Entries.Unpin(&ref)
	u.Entries.Settle(e, 0, 1)
	u.restart(u.cfg)
	u.advance(true)
	check.Equal(t, "waiting", u.entries[e.ID].Waiting(), spool.Ranges{{Lo: 1, Hi: 4}, {Lo: 5, Hi: 8}})
	check.Equal(t, "items found", u.queued, 2+6)
}

func TestTheSpoolStaysWithinItsLimitAndNearIt(t *testing.T) {
	for _, limit := range []int64{32 << 10, 300 << 10} {
		check.InBubble(t, func(t *testing.T) {
			cfg := spooled(t)
			cfg.SpoolBytes = limit
			u := newUser(t, cfg)
			for i := range 1000 {
				// One batch in 20 lingers, and so keeps its whole file.
				if e := u.export(700); i < 500 && i%20 > 0 {
					u.deliver(e, 2)
				}
				if space := u.spaceOnDisk(); space > limit {
					t.Fatalf("the spool takes %d bytes of %d", space, limit)
				}
			}
			kept := u.drain()
			check.Equal(t, "batches", kept, u.newest(len(kept)))
			if int64(len(kept)*800) < limit/2 {
				t.Errorf("%d batches were kept in %d bytes", len(kept), limit)
			}
		})
	}
}

func TestASmallerLimitDropsNoMoreThanItMust(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		cfg := spooled(t)
		u := newUser(t, cfg)
		for range 100 {
			u.export(100_000)
		}
		cfg.SpoolBytes = 1_100_000
		u.restart(cfg)
		check.Equal(t, "batches", u.drain(), u.newest(10))
		check.Equal(t, "items lost", u.lost[errSpoolFull], 180)
	})
}

func TestUnloadedBatchesExpire(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		u := newUser(t, spooled(t))
		for range 2 * maxEntries {
			u.export(4)
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Hour - 10*time.Millisecond - 1)
		check.Equal(t, "batches", u.drain(), u.newest(10))
		check.Equal(t, "items lost", u.lost[errExpired], 2*(2*maxEntries-10))
	})
}

func TestAPinnedEntryIsNotEvictedNorAnOversizedOneKept(t *testing.T) {
	const limit = 5 * (overhead + 60)
	u := newUser(t, Config{QueueBytes: limit, MaxAge: time.Hour})
	first := u.export(10)
	ref := u.Entries.Pin(first)
	for range 10 {
		u.export(10)
	}
	u.export(limit)
	u.Entries.Unpin(&ref)
	check.Equal(t, "batches", u.drain(), append([]uint64{first.ID}, u.newest(5)[:4]...))
	check.Equal(t, "items too large", u.lost[ErrOversized], 2)
}

func TestWhatCouldNotBeWrittenIsWrittenSoon(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		u := newUser(t, spooled(t))
		u.device.full.Store(true)
		for range 100 {
			u.export(10)
		}
		u.deliver(u.entries[u.newest(1)[0]], 1)
		queue, _ := u.Usage.Describe()
		check.Equal(t, "on disk", queue.OnDisk, false)
		u.device.full.Store(false)
		time.Sleep(writeRetry)
		u.advance(true)
		queue, _ = u.Usage.Describe()
		check.Equal(t, "on disk", queue.OnDisk, true)
		u.restart(u.cfg)
		check.Equal(t, "items found", u.queued, 199)
		check.Equal(t, "batches", u.drain(), u.newest(100))
	})
}

func TestASegmentThatCannotBeReadIsWaitedForAndThenGivenUp(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		u := newUser(t, spooled(t))
		u.export(10)
		u.restart(u.cfg)
		files, _ := filepath.Glob(filepath.Join(u.cfg.SpoolDir, "*.v2"))
		check.NoError(t, errors.Join(os.Remove(files[0]), os.Mkdir(files[0], 0o700)))
		for range maxLoadTries {
			check.Equal(t, "items queued", u.queued, 2)
			u.advance(true)
			time.Sleep(loadRetry)
		}
		check.Equal(t, "batches", u.drain(), nil)
	})
}

type halves struct{}

func (halves) Count([]byte) int { return 2 }

func (halves) Slice(data []byte, lo, hi int) []byte { return data[lo*len(data)/2 : hi*len(data)/2] }

func TestARejectedPartIsSetAsideEvenIfTheRestIsDeliveredFirst(t *testing.T) {
	for bad := range 2 {
		check.InBubble(t, func(t *testing.T) {
			cfg := spooled(t)
			cfg.RejectedBytes = 1 << 20
			u := newUser(t, cfg)
			e := u.export(10)
			u.Rejects.Add(e, bad, bad+1, errors.New("bad"))
			u.Entries.Settle(e, bad, bad+1)
			rest := u.Entries.Pin(e)
			rest.Delivered(1-bad, 2-bad)
			u.Files.SaveProgress()
			u.Entries.Unpin(&rest)
			u.Entries.Remove(e)
			u.advance(true)
			check.Equal(t, "space, with the batch's own file gone", u.spaceOnDisk(), spool.Blocks(1))

			cfg.SpoolDir = filepath.Join(cfg.SpoolDir, "rejected")
			u.restart(cfg)
			check.Equal(t, "items set aside", u.queued, 1)
			u.advance(true)
			kept := u.Entries.Pin(u.entries[e.ID])
			data, err := kept.Read()
			check.NoError(t, err)
			check.Equal(t, "data set aside", data, halves{}.Slice(u.sent[e.ID], bad, bad+1))
		})
	}
}

func TestOnlyCommitWaitsForTheDiskAndOnlyIfAsked(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		cfg := spooled(t)
		for _, cfg.SyncWrites = range []bool{false, true} {
			u := newUser(t, cfg)
			u.export(10)
			check.NoError(t, u.Files.Commit())
			check.Equal(t, "synced", u.device.syncs.Load() > 0, cfg.SyncWrites)
			check.NoError(t, u.Files.Close(t.Context()))
		}
	})
}

func TestADiskThatHangsHoldsUpNoExportAndNoFlushForEver(t *testing.T) {
	u := newUser(t, spooled(t))
	u.device.hang = make(chan struct{})
	defer close(u.device.hang)
	u.export(10)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	check.ErrorIs(t, u.Files.Sync(ended), errDiskHangs)
	check.Equal(t, "on disk", u.export(10).OnDisk(), true)
}
