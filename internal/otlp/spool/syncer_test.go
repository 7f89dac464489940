package spool

import (
	"context"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
)

// writeBack is a disk that syncs as Linux does: a sync that fails marks the dirty bytes
// as clean all the same, so the next one succeeds without writing them.
type writeBack struct {
	OS
	mu       sync.Mutex
	failures int
	// evicts says that a failure also takes the bytes out of the cache.
	evicts bool
	dirty  map[string]Ranges
	stored map[string][]byte
}

func (d *writeBack) wrote(path string, offset int64, data []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dirty := d.dirty[path]
	dirty.Add(Range{int(offset), int(offset) + len(data)})
	d.dirty[path] = dirty
}

func (d *writeBack) Create(path string, data []byte) error {
	defer d.wrote(path, 0, data)
	return d.OS.Create(path, data)
}

func (d *writeBack) WriteAt(path string, data []byte, offset int64) error {
	defer d.wrote(path, offset, data)
	return d.OS.WriteAt(path, data, offset)
}

func (d *writeBack) Sync(path string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	cached, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	dirty, stored := d.dirty[path], make([]byte, len(cached))
	copy(stored, d.stored[path])
	delete(d.dirty, path)
	if d.failures--; d.failures >= 0 {
		if d.evicts {
			_ = d.OS.Create(path, stored)
		}
		return syscall.EIO
	}
	for _, r := range dirty {
		copy(stored[r.Lo:r.Hi], cached[r.Lo:])
	}
	d.stored[path] = stored
	return nil
}

func TestAFailedSyncIsWrittenAgainOrStaysFailed(t *testing.T) {
	for _, evicts := range []bool{false, true} {
		check.InBubble(t, func(t *testing.T) {
			disk := &writeBack{evicts: evicts, dirty: map[string]Ranges{}, stored: map[string][]byte{}}
			r := openRig(t, Config{Path: t.TempDir(), Disk: disk})
			records := r.append(1)
			check.NoError(t, r.Sync(t.Context()))
			disk.failures = 2
			for n := range uint64(2) {
				records = append(records, r.append(2+n)...)
				check.ErrorIs(t, r.Sync(t.Context()), syscall.EIO)
			}
			records = append(records, r.append(4)...)
			if evicts {
				for range 3 {
					check.ErrorIs(t, r.Sync(t.Context()), errDiscarded)
				}
				for _, record := range records {
					r.Finish(record, everyItem)
				}
				check.NoError(t, r.Save(t.Context()))
				check.NoError(t, r.Close(context.Background())) // now that the file is gone
				return
			}
			check.NoError(t, r.Sync(t.Context()))
			segment := records[0].Segment
			afterPowerLoss := reopen(t, t.TempDir(), map[string][]byte{segment.base: disk.stored[segment.path()]})
			afterPowerLoss.wantWaiting(afterPowerLoss.scan, whole(1, 2, 3, 4))
		})
	}
}
