package spool

import (
	"bytes"
	"context"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
)

// An inode is a file's content as programs see it, and as it was last synced.
type inode struct{ current, synced []byte }

// volatile is a disk that knows what a power failure could undo. Until a file is
// synced, any of its changed sectors may be old, zero or noise. Until the
// directory is, any of the changes to its names may be missing.
type volatile struct {
	OS
	// mu orders the test's goroutine and those of the spool's timers.
	mu                 sync.Mutex
	names, syncedNames map[string]*inode
	unsyncedNames      []func(names map[string]*inode)
	// changed is called after each operation.
	changed func()
}

func (d *volatile) changeNames(change func(map[string]*inode)) {
	change(d.names)
	d.unsyncedNames = append(d.unsyncedNames, change)
}

// after records an operation that the real disk has carried out.
func (d *volatile) after(err error, path string, record func(name string, file *inode)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if name := filepath.Base(path); err == nil {
		record(name, d.names[name])
		d.changed()
	}
	return err
}

func (d *volatile) Create(path string, data []byte) error {
	return d.after(d.OS.Create(path, data), path, func(name string, _ *inode) {
		file := &inode{current: bytes.Clone(data)}
		d.changeNames(func(names map[string]*inode) { names[name] = file })
	})
}

func (d *volatile) WriteAt(path string, data []byte, offset int64) error {
	return d.after(d.OS.WriteAt(path, data, offset), path, func(_ string, file *inode) {
		file.current = slices.Concat(file.current[:offset], data)
	})
}

func (d *volatile) Rename(from, to string) error {
	return d.after(d.OS.Rename(from, to), from, func(_ string, file *inode) {
		d.changeNames(func(names map[string]*inode) {
			maps.DeleteFunc(names, func(_ string, other *inode) bool { return other == file })
			names[filepath.Base(to)] = file
		})
	})
}

func (d *volatile) Remove(path string) error {
	return d.after(d.OS.Remove(path), path, func(name string, _ *inode) {
		d.changeNames(func(names map[string]*inode) { delete(names, name) })
	})
}

func (d *volatile) Sync(path string) error {
	_, err := os.Stat(path)
	return d.after(err, path, func(_ string, file *inode) { file.synced = file.current })
}

func (d *volatile) SyncDir(path string) error {
	return d.after(nil, path, func(string, *inode) { d.syncedNames, d.unsyncedNames = maps.Clone(d.names), nil })
}

// afterPowerLoss returns the files, given the share of unsynced changes that survive.
func (d *volatile) afterPowerLoss(random *rand.Rand, share float64) map[string][]byte {
	names, files := maps.Clone(d.syncedNames), map[string][]byte{}
	for _, change := range d.unsyncedNames {
		if random.Float64() < share {
			change(names)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		const sector = 32 // small, so that a record spans several
		file := names[name]
		content := bytes.Clone(file.current)
		if random.Float64() >= share {
			content = content[:len(file.synced)+int(share*float64(random.IntN(1+len(content)-len(file.synced))))]
		}
		for lost := range slices.Chunk(content[len(file.synced):], sector) {
			if noise := random.IntN(2); random.Float64() >= share {
				for i := range lost {
					lost[i] = byte(random.IntN(256) * noise)
				}
			}
		}
		files[name] = content
	}
	return files
}

// A history is a random life of a spool, with what it has promised so far.
type history struct {
	*rig
	records  []*Record
	segments map[uint64]string
	// waiting is each batch's items that are not finished.
	waiting map[uint64]int
	// synced is what waiting was when the spool last had to be synced.
	synced           map[uint64]int
	note, syncedNote int
	next             uint64
}

// TestPowerLoss cuts the power after every write, rename, removal and sync.
// What had been written a second before, or before a call of Sync or Close,
// must be there, and what was finished by then must stay so.
func TestPowerLoss(t *testing.T) {
	failures, histories := 0, check.Scale[uint64](1, 2, 100)
	for seed := range histories {
		check.InBubble(t, func(t *testing.T) {
			random, scratch := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
			h := &history{waiting: map[uint64]int{}, segments: map[uint64]string{}}
			disk := &volatile{names: map[string]*inode{}, syncedNames: map[string]*inode{}}
			cuts := rand.New(rand.NewPCG(seed, 1))
			disk.changed = func() {
				for _, share := range []float64{0, 0.5, 0.9} {
					failures++
					h.verify(t, reopen(t, scratch, disk.afterPowerLoss(cuts, share)))
				}
			}
			cfg := Config{Path: t.TempDir(), Shared: seed%2 == 1, SegmentBytes: 700, Disk: disk}
			h.rig = openRig(t, cfg)
			for range 80 {
				h.step(random, cfg)
				synctest.Wait()
				disk.mu.Lock()
				disk.changed()
				disk.mu.Unlock()
			}
		})
		if t.Failed() {
			t.Fatalf("in history %d", seed)
		}
	}
	t.Logf("%d power failures in %d histories", failures, histories)
}

func (h *history) step(random *rand.Rand, cfg Config) {
	switch n := random.IntN(100); {
	case n < 45:
		h.next++
		h.waiting[h.next] = itemsPerBatch
		r := h.append(h.next)[0]
		h.records, h.segments[r.ID] = append(h.records, r), r.Segment.base
		return
	case n < 70 && len(h.records) > 0:
		i := random.IntN(min(len(h.records), 4))
		r := h.records[i]
		if h.waiting[r.ID] = random.IntN(h.waiting[r.ID]); h.waiting[r.ID] == 0 {
			h.records = slices.Delete(h.records, i, i+1)
		}
		h.Finish(r, Range{0, itemsPerBatch - h.waiting[r.ID]})
		return
	case n < 78 && len(h.records) > 0 && h.records[0].Segment.Sealed():
		_, err := h.Compact(h.records[0].Segment)
		check.NoError(h.t, err)
		return
	case n < 82:
		h.note++
		content := []byte(strconv.Itoa(h.note))
		h.SetNote(func() []byte { return content }, h.scan.Notes...)
		check.NoError(h.t, h.Save(context.Background()))
		h.scan.Notes = nil
		return
	case n < 88:
		time.Sleep(time.Second)
		synctest.Wait()
	case n < 94:
		check.NoError(h.t, h.Sync(context.Background()))
	default:
		check.NoError(h.t, h.Close(context.Background()))
		h.synced, h.syncedNote = maps.Clone(h.waiting), h.note
		h.restart(cfg)
	}
	h.synced, h.syncedNote = maps.Clone(h.waiting), h.note
}

func (h *history) restart(cfg Config) {
	h.rig, h.records = openRig(h.t, cfg), nil
	for _, found := range h.scan.Segments {
		records, err := found.Segment.Records()
		check.NoError(h.t, err)
		h.records = append(h.records, slices.DeleteFunc(records, func(r *Record) bool { return h.waiting[r.ID] == 0 })...)
	}
}

func (h *history) verify(t *testing.T, after *rig) {
	got, _ := after.waiting(after.scan)
	for n, then := range h.synced {
		// The progress of a segment that is being deleted may go before it does.
		if now := h.waiting[n]; got[n] < now || got[n] > then && !h.deletedSinceSync(n) {
			t.Errorf("batch %d has %d items waiting; it had %d when it was synced, and %d at the failure", n, got[n], then, now)
		}
	}
	newest := 0
	for _, note := range after.scan.Notes {
		n, err := strconv.Atoi(string(note.Content))
		if newest = max(newest, n); err != nil {
			t.Error(err)
		}
	}
	if newest < h.syncedNote {
		t.Errorf("note %d was synced, and note %d is there", h.syncedNote, newest)
	}
}

// deletedSinceSync reports whether the last of the segment of batch n was done
// with after the last sync.
func (h *history) deletedSinceSync(n uint64) (deleted bool) {
	for id, segment := range h.segments {
		if then, synced := h.synced[id]; segment == h.segments[n] {
			if h.waiting[id] > 0 {
				return false
			}
			deleted = deleted || then > 0 || !synced
		}
	}
	return deleted
}
