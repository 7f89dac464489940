package store

import (
	"bytes"
	"context"
	"io/fs"
	"maps"
	"math/rand/v2"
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
