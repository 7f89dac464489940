package store

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/spool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testDisk skips syncs, which are package spool's to test, and can be full.
type testDisk struct {
	spool.OS
	full  atomic.Bool
	syncs atomic.Int64
	hang  chan struct{}
}

func (d *testDisk) Sync(string) error {
	if d.syncs.Add(1); d.hang != nil {
		<-d.hang
	}
	return nil
}

func (*testDisk) SyncDir(string) error { return nil }

func (d *testDisk) Create(path string, data []byte) error {
	if d.full.Load() {
		return syscall.ENOSPC
	}
	return d.OS.Create(path, data)
}

func (d *testDisk) WriteAt(path string, data []byte, offset int64) error {
	if d.full.Load() {
		return syscall.ENOSPC
	}
	return d.OS.WriteAt(path, data, offset)
}

// A user drives a store as a pipeline does, and keeps the counts.
type user struct {
	Store
	cfg Config
	// updates has the results of tasks, which the test applies on its own goroutine.
	updates chan func(time.Time)
	t       *testing.T
	device  *testDisk
	entries map[uint64]*Entry
	queued  int
	lost    map[error]int
	// sent is the bytes of every batch there has been.
	sent map[uint64][]byte
}

func newUser(t *testing.T, cfg Config) *user {
	u := &user{t: t, device: new(testDisk), sent: map[uint64][]byte{}, lost: map[error]int{}}
	u.open(cfg)
	t.Cleanup(func() { _ = u.Files.Close(context.Background()) })
	return u
}

func spooled(t *testing.T) Config {
	return Config{QueueBytes: 1 << 20, MaxAge: time.Hour, SpoolDir: t.TempDir(), SpoolBytes: 1 << 30, Signal: halves{}}
}

func (u *user) open(cfg Config) {
	var err error
	cfg.Disk, u.entries, u.queued = u.device, map[uint64]*Entry{}, 0
	u.cfg, u.updates = cfg, make(chan func(time.Time))
	u.Store, err = Open(cfg, u, func(apply func(time.Time)) { u.updates <- apply }, func(string, error) {})
	check.NoError(u.t, err)
	u.Maintainer.Start(time.Now())
}

func (u *user) restart(cfg Config) {
	check.NoError(u.t, u.Files.Close(context.Background()))
	u.open(cfg)
}

func (u *user) Found(items int)                     { u.queued += items }
func (u *user) LostStranded(items int, cause error) { u.lost[cause] += items }
func (u *user) FoundNotes([]Note)                   {}
func (u *user) Unloaded(e *Entry)                   { delete(u.entries, e.ID) }

func (u *user) Loaded(e *Entry) {
	if u.entries[e.ID] != nil {
		u.t.Fatalf("batch %d has two entries", e.ID)
	}
	u.entries[e.ID] = e
}

func (u *user) Evicted(e *Entry, cause error) {
	u.Lost(e.Waiting().Items(), e.Born, e.Born, cause)
	delete(u.entries, e.ID)
	u.Entries.Remove(e)
}

func (u *user) Lost(items int, _, _ time.Time, cause error) {
	u.queued, u.lost[cause] = u.queued-items, u.lost[cause]+items
}

// advance does all that is due.
func (u *user) advance(backlog bool) {
	for {
		u.Evictor.Expire(time.Now())
		u.Evictor.Trim()
		if u.Maintainer.Dispatch(backlog, time.Now()); !u.Maintainer.Busy() {
			return
		}
		(<-u.updates)(time.Now())
	}
}

// export adds a batch of two items, of which noise bytes do not compress.
func (u *user) export(noise int) *Entry {
	data := make([]byte, 2*noise)
	_, _ = rand.NewChaCha8([32]byte{byte(len(u.sent))}).Read(data[:noise])
	e := u.Entries.Add(bytes.Clone(data), 2, false, time.Now())
	u.entries[e.ID], u.sent[e.ID], u.queued = e, data, u.queued+2
	ref := u.Entries.Pin(e)
	if u.Files.HasSpool() {
		_ = u.Files.Write(&ref, time.Minute) // it stays in memory
	}
	u.Entries.Unpin(&ref)
	u.Entries.Keep(e)
	u.advance(false)
	return e
}

// deliver reads e, and settles its last items, so that a part leaves out of order.
func (u *user) deliver(e *Entry, items int) {
	ref := u.Entries.Pin(e)
	data, err := ref.Read()
	if check.NoError(u.t, err); !bytes.Equal(data, u.sent[e.ID]) {
		u.t.Fatalf("batch %d has changed", e.ID)
	}
	u.Entries.Unpin(&ref)
	u.queued -= e.Waiting().Items()
	u.Entries.Settle(e, 2-items, 2)
	if u.queued += e.Waiting().Items(); len(e.Waiting()) == 0 {
		delete(u.entries, e.ID)
		u.Entries.Remove(e)
	}
}

// drain delivers everything as an ordered signal would, and returns the IDs.
func (u *user) drain() (ids []uint64) {
	for u.advance(true); len(u.entries) > 0; u.advance(true) {
		before := len(ids)
		for _, id := range slices.Sorted(maps.Keys(u.entries)) {
			if id <= u.Entries.LoadedUpTo() {
				u.deliver(u.entries[id], 2)
				ids = append(ids, id)
			}
		}
		if len(ids) == before {
			u.t.Fatal("every entry is behind a batch that is not being loaded")
		}
	}
	memory, disk := u.Usage.Used()
	check.Equal(u.t, "items and bytes left", []int64{int64(u.queued), memory, disk}, []int64{0, 0, 0})
	return ids
}

func (u *user) newest(n int) []uint64 { return slices.Sorted(maps.Keys(u.sent))[len(u.sent)-n:] }

func (u *user) spaceOnDisk() (space int64) {
	synctest.Wait()
	check.NoError(u.t, filepath.Walk(u.cfg.SpoolDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			space += spool.Blocks(info.Size())
		}
		return err
	}))
	return space
}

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
