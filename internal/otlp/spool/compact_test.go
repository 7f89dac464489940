package spool

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
)

func sizeAt(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	check.NoError(t, err)
	return info.Size()
}

// sealedSegment returns an open spool whose one segment has batches 1 to 6.
func sealedSegment(t *testing.T, cfg Config) (*rig, []*Record) {
	r := openRig(t, cfg)
	records := r.append(1, 2, 3, 4, 5, 6)
	check.Equal(t, "sealed while it is written", records[0].Segment.Sealed(), false)
	r.writer.close()
	check.Equal(t, "sealed", records[0].Segment.Sealed(), true)
	return r, records
}

func TestACompactedSegmentKeepsWhatWaitsAndItsTerms(t *testing.T) {
	terms := Terms{Tenant: 1, Owner: 2, MaxAge: time.Hour}
	r, records := sealedSegment(t, Config{Path: t.TempDir(), Shared: true, Identity: Identity{Mark: Mark{1}, Terms: terms}})
	segment := records[0].Segment
	r.Finish(records[5], Range{1, 2})
	for _, finished := range []int{0, 3, 1} {
		before := sizeAt(t, segment.path())
		r.Finish(records[finished], everyItem)
		space, err := r.Compact(segment)
		check.NoError(t, err)
		if size := sizeAt(t, segment.path()); size >= before || space < size+sizeAt(t, segment.progressPath()) {
			t.Errorf("%d bytes became %d, and count as %d", before, size, space)
		}
		for _, record := range []*Record{records[2], records[5]} { // as they were found before
			request, _, err := record.Read(&r.codec)
			check.NoError(t, err)
			check.Equal(t, "request", request, requestOf(record.ID))
		}
	}
	batches, problems := walked(r.dir.path, segment.base)
	check.Equal(t, "walked", batches, []uint64{3, 5, 6, 6})
	check.Equal(t, "problems", problems, nil)
	r.kill()

	r = openRig(t, Config{Path: r.dir.path, Shared: true, Identity: Identity{Mark: Mark{2}, Terms: terms}})
	r.wantWaiting(r.scan, map[uint64]int{3: 3, 5: 3, 6: 2})
	check.Equal(t, "warnings", r.warnings, nil)
}

func TestACompactionThatFailsChangesNothing(t *testing.T) {
	disk := new(failing)
	r, records := sealedSegment(t, Config{Path: t.TempDir(), Disk: disk})
	r.Finish(records[1], everyItem)
	check.NoError(t, r.Save(t.Context()))
	disk.full.Store(true)
	_, err := r.Compact(records[0].Segment)
	check.ErrorIs(t, err, syscall.ENOSPC)
	check.Equal(t, "leftovers", glob(t, r.dir.path, "*"+tempSuffix), nil)
	check.NoError(t, r.Close(context.Background()))
	r = openRig(t, Config{Path: r.dir.path})
	r.wantWaiting(r.scan, whole(1, 3, 4, 5, 6))
}

func TestDamageIsNotCompactedAwayBeforeItIsCounted(t *testing.T) {
	r, records := sealedSegment(t, Config{Path: t.TempDir()})
	segment := records[0].Segment
	check.NoError(t, OS{}.WriteAt(segment.path(), []byte("ruin"), records[2].offset))
	r.Finish(records[0], everyItem)
	before := sizeAt(t, segment.path())
	space, err := r.Compact(segment)
	check.NoError(t, err)
	check.Equal(t, "space and size", []int64{space, sizeAt(t, segment.path())}, []int64{0, before})
}
