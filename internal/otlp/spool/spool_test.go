package spool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/check"
)

func TestRangesAgreeWithASet(t *testing.T) {
	check.Property(t, func(t *rapid.T) {
		draw := func() (rs Ranges, set [40]bool) {
			for range rapid.IntRange(0, 8).Draw(t, "ranges") {
				r, news := Range{rapid.IntRange(0, 39).Draw(t, "lo"), rapid.IntRange(0, 40).Draw(t, "hi")}, false
				for i := r.Lo; i < r.Hi; i++ {
					news, set[i] = news || !set[i], true
				}
				if rs.Add(r) != news {
					t.Fatalf("Add(%v) is wrong about news in %v", r, rs)
				}
			}
			return rs, set
		}
		a, inA := draw()
		b, inB := draw()
		rest, items := a.Without(b), 0
		for i := range inA {
			if _, ok := rest.Find(i); ok != (inA[i] && !inB[i]) {
				t.Fatalf("%v without %v is %v", a, b, rest)
			} else if ok {
				items++
			}
		}
		for i := 1; i < len(a); i++ {
			if a[i-1].Hi >= a[i].Lo {
				t.Fatalf("%v is not merged", a)
			}
		}
		if rest.Items() != items {
			t.Fatalf("%v has %d items", rest, items)
		}
	})
}

func TestProgressSurvivesAKillAndFinishedFilesGo(t *testing.T) {
	cfg := Config{Path: t.TempDir()}
	r := openRig(t, cfg)
	records := r.append(1, 2, 3, 4)
	r.Finish(records[2], everyItem)
	r.Finish(records[0], Range{0, 2})
	check.NoError(t, r.Save(t.Context()))
	r.kill()

	r = openRig(t, cfg)
	r.wantWaiting(r.scan, map[uint64]int{1: 1, 2: 3, 4: 3})
	r.Discard(r.scan.Segments[0].Segment, r.scan.Segments[0].Waiting)
	check.NoError(t, r.Save(t.Context()))
	check.Equal(t, "files", glob(t, cfg.Path, "*"), []string{filepath.Join(cfg.Path, lockName)})
}

// Earlier releases skip entries with a negative start, and send a record only from
// after its last finished item. So what they see must be a prefix of each record.
func TestItemsFinishInAnyOrderAndEarlierReleasesLoseNone(t *testing.T) {
	dir := t.TempDir()
	for seed := range uint64(10) {
		r := openRig(t, Config{Path: filepath.Join(dir, fmt.Sprint(seed)), Disk: unsynced{}})
		records := r.append(1, 2, 3)
		var finished Ranges
		for _, item := range rand.New(rand.NewPCG(seed, 0)).Perm(3 * itemsPerBatch)[1:] {
			r.Finish(records[item/itemsPerBatch], Range{item % itemsPerBatch, item%itemsPerBatch + 1})
			finished.Add(Range{item, item + 1})
			check.NoError(t, r.Save(t.Context()))
			content, err := os.ReadFile(records[0].Segment.progressPath())
			check.NoError(t, err)
			var seen Ranges
			for entry := range slices.Chunk(content, progressSize) {
				if lo := countAt(entry); lo >= 0 {
					seen.Add(Range{lo, countAt(entry[4:])})
				}
			}
			for _, record := range records {
				var want Ranges
				prefix, _ := record.Among(finished).Find(0)
				want.Add(prefix)
				check.Equal(t, "what an earlier release takes for finished", record.Among(seen), want)
			}
		}
		r.kill()
		r = openRig(t, Config{Path: r.dir.path, Disk: unsynced{}})
		check.Equal(t, "waiting", r.scan.Segments[0].Waiting, Ranges{{0, 3 * itemsPerBatch}}.Without(finished))
	}
}

func TestLabelsComeBack(t *testing.T) {
	r, labels := openRig(t, Config{Path: t.TempDir()}), Labels{"x-scope-orgid": "shop", "": strings.Repeat("é", 200)}
	_, err := r.Append(Batch{ID: 1, Items: 1, Size: 2}, labels, r.codec.Compress([]byte("hi")))
	check.NoError(t, err)
	check.NoError(t, r.Close(context.Background()))
	r = openRig(t, Config{Path: r.dir.path})
	records, err := r.scan.Segments[0].Segment.Records()
	check.NoError(t, err)
	request, got, err := records[0].Read(&r.codec)
	check.NoError(t, err)
	check.Equal(t, "labels", got, labels)
	check.Equal(t, "request", string(request), "hi")
}

// sample returns the one segment of a spool with batches 1 to 4, and where in it
// each of them and the seal begins.
func sample(t testing.TB) (name string, content []byte, starts []int) {
	r := openRig(t, Config{Path: t.TempDir()})
	records := r.append(1, 2, 3, 4)
	check.NoError(t, r.Close(context.Background()))
	content, err := os.ReadFile(records[0].Segment.path())
	check.NoError(t, err)
	for _, record := range records {
		starts = append(starts, int(record.offset))
	}
	return records[0].Segment.base, content, append(starts, len(content)-sealSize)
}

// unsynced is a disk for tests that open thousands of spools.
type unsynced struct{ OS }

func (unsynced) Sync(string) error    { return nil }
func (unsynced) SyncDir(string) error { return nil }

// reopen opens a spool that holds only these files.
func reopen(t testing.TB, dir string, files map[string][]byte) *rig {
	check.NoError(t, os.RemoveAll(dir))
	check.NoError(t, os.Mkdir(dir, 0o700))
	for name, content := range files {
		check.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	r := openRig(t, Config{Path: dir, Disk: unsynced{}})
	r.kill()
	return r
}

func TestAnyDamagedByteCostsOnlyItsRecord(t *testing.T) {
	name, content, starts := sample(t)
	dir := t.TempDir()
	for at := range content {
		ruined := bytes.Clone(content)
		ruined[at] ^= 1 << (at % 8)
		victim, _ := slices.BinarySearch(starts, at+1)
		want := whole(1, 2, 3, 4)
		delete(want, uint64(victim))

		r := reopen(t, dir, map[string][]byte{name: ruined})
		got, damaged := r.waiting(r.scan)
		check.Equal(t, fmt.Sprint("batches after damage at ", at), got, want)
		check.Equal(t, fmt.Sprint("items counted after damage at ", at), damaged, (4-len(want))*itemsPerBatch)
	}
}

func TestATornTailCostsOnlyItself(t *testing.T) {
	name, content, starts := sample(t)
	dir := t.TempDir()
	for length := range content {
		intact, _ := slices.BinarySearch(starts[1:], length+1)
		r := reopen(t, dir, map[string][]byte{name: content[:length]})
		got, damaged := r.waiting(r.scan)
		check.Equal(t, fmt.Sprint("batches in ", length, " bytes"), got, whole([]uint64{1, 2, 3, 4}[:intact]...))
		if torn := length > starts[intact]; torn != (damaged == itemsPerBatch || r.warned("damaged")) {
			t.Errorf("with %d bytes, %d items are counted and the warnings are %q", length, damaged, r.warnings)
		}

		r = openRig(t, Config{Path: dir, Disk: unsynced{}})
		again, _ := r.waiting(r.scan)
		check.Equal(t, "batches at the next start", again, got)
		r.kill()
	}
}

func TestARecordQuotedInABatchIsNotTakenForOne(t *testing.T) {
	_, quoted, _ := sample(t)
	r := openRig(t, Config{Path: t.TempDir()})
	outer, err := r.Append(Batch{ID: 9, Items: 1, Size: 1}, nil, quoted)
	check.NoError(t, err)
	r.append(10)
	r.kill()
	check.NoError(t, OS{}.WriteAt(outer.Segment.path(), []byte("ruin"), 0))
	r = openRig(t, Config{Path: r.dir.path})
	got, damaged := r.waiting(r.scan)
	check.Equal(t, "batches", got, whole(10))
	check.Equal(t, "damaged items", damaged, 1)
}

// Whatever a segment and its progress hold, the spool opens, and yields only
// batches that were written whole.
func FuzzSegment(f *testing.F) {
	const name = "0000000000000000001-000000000000-0123456789abcdef.v2"
	var intact []byte
	var summary Summary
	for n := range uint64(4) {
		request := requestOf(n)
		b := Batch{ID: n, Born: time.Unix(1, 0), Items: itemsPerBatch, Size: len(request)}
		_, record := encodeRecord(saltOf(name), b, summary.Items, Labels{"a": "b"}, new(Codec).Compress(request))
		intact = append(intact, record...)
		summary.Add(b)
	}
	f.Add(intact, []byte{}, false)
	f.Add(append(intact, encodeSeal(saltOf(name), summary)...), encodeProgress(saltOf(name), progress{Ranges{{0, 1}, {3, 6}}, Ranges{{7, 8}}}), false)
	f.Add(intact, []byte{}, true)
	f.Fuzz(func(t *testing.T, segment, progress []byte, resign bool) {
		// No fuzzer finds a checksum, so these are corrected to let it past them.
		if segment = bytes.Clone(segment); resign && len(segment) >= headerSize {
			segment[28] = 0 // keeps the request, for which room is made, under 16 MiB
			saltOf(name).sign(segment[:headerSize-4])
		}
		r := reopen(t, t.TempDir(), map[string][]byte{name: segment, name + progressSuffix: progress})
		for _, found := range r.scan.Segments {
			records, err := found.Segment.Records()
			check.NoError(t, err)
			items := 0
			for _, record := range records {
				request, _, err := record.Read(&r.codec)
				forged := resign && record.offset == 0
				if err == nil && !forged && !bytes.Equal(request, requestOf(record.ID)) || err != nil && !errors.Is(err, ErrUnreadable) {
					t.Errorf("batch %d holds %q, with the error %v", record.ID, request, err)
				}
				if record.Range().Lo < items || record.Items <= 0 {
					t.Errorf("items %v come after %d", record.Range(), items)
				}
				items = record.Range().Hi
			}
			if n := found.Waiting.Items(); n <= 0 || n > found.Summary.Items {
				t.Errorf("%d of %d items wait", n, found.Summary.Items)
			}
		}
	})
}

// failing is a disk whose writes stop halfway while full is set.
type failing struct {
	OS
	full atomic.Bool
}

func (d *failing) Create(path string, data []byte) error {
	if d.full.Load() {
		return errors.Join(d.OS.Create(path, data[:len(data)/2]), syscall.ENOSPC)
	}
	return d.OS.Create(path, data)
}

func (d *failing) WriteAt(path string, data []byte, offset int64) error {
	if d.full.Load() {
		return errors.Join(d.OS.WriteAt(path, data[:len(data)/2], offset), syscall.ENOSPC)
	}
	return d.OS.WriteAt(path, data, offset)
}

func TestAFailedWriteLeavesNothingAndProgressIsTriedAgain(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		disk := new(failing)
		r := openRig(t, Config{Path: t.TempDir(), Disk: disk})
		records := r.append(1, 2)
		disk.full.Store(true)
		_, err := r.tryAppend(3)
		check.ErrorIs(t, err, syscall.ENOSPC)
		r.Finish(records[0], everyItem)
		synctest.Wait()
		check.Equal(t, "reported", r.warned("cannot save its progress"), true)

		disk.full.Store(false)
		r.append(4)
		time.Sleep(saveRetry)
		synctest.Wait()
		r.kill()
		r = openRig(t, Config{Path: r.dir.path})
		r.wantWaiting(r.scan, whole(2, 4))
		check.Equal(t, "warnings", r.warnings, nil)
	})
}

func TestOnlyWhatHasEndedAndIsForThisBackendIsAdopted(t *testing.T) {
	dir := t.TempDir()
	shared := func(mark byte) *rig {
		return openRig(t, Config{Path: dir, Shared: true, Identity: Identity{Mark: Mark{mark}}})
	}
	exclusive, killed, finished, foreign, heir := openRig(t, Config{Path: dir, Identity: Identity{Mark: Mark{1}}}), shared(1), shared(1), shared(2), shared(1)
	exclusive.append(1)
	done := killed.append(2, 3)[0]
	killed.Finish(done, everyItem)
	killed.SetNote(func() []byte { return []byte("gaps") })
	check.NoError(t, killed.Save(t.Context()))
	finished.append(4)
	foreign.append(5)

	scan := heir.rescan()
	heir.wantWaiting(scan, nil)
	check.Equal(t, "others", []int64{int64(scan.Others), scan.OtherBytes}, []int64{4, 4 * blockSize})

	exclusive.kill()
	killed.kill()
	foreign.kill()
	check.NoError(t, finished.Close(context.Background()))
	scan = heir.rescan()
	heir.wantWaiting(scan, whole(1, 3, 4))
	check.Equal(t, "note", string(scan.Notes[0].Content), "gaps")
	check.Equal(t, "stranded", []any{len(scan.Stranded), scan.Stranded[0].Mark, scan.Stranded[0].Items}, []any{1, Mark{2}.String(), itemsPerBatch})
	check.Equal(t, "locks of parts", len(glob(t, dir, "*"+lockSuffix)), 1)

	// Adopting does not keep the exclusive lock, and that adopts in its turn.
	exclusive = openRig(t, Config{Path: dir, Identity: Identity{Mark: Mark{2}}})
	exclusive.wantWaiting(exclusive.scan, whole(5))
}

func TestExactlyOneOfManyAdopts(t *testing.T) {
	cfg := Config{Path: t.TempDir(), Shared: true, Disk: unsynced{}, SegmentBytes: 1}
	var heirs []*rig
	for range 4 {
		heirs = append(heirs, openRig(t, cfg))
	}
	for round := range uint64(30) {
		dead, batches := openRig(t, cfg), []uint64{3 * round, 3*round + 1, 3*round + 2}
		dead.append(batches...)
		dead.kill()
		scans := make([]Scan, len(heirs))
		var wg sync.WaitGroup
		for i, heir := range heirs {
			wg.Go(func() { scans[i], _ = heir.Scan(true) })
		}
		wg.Wait()
		var all Scan
		for _, scan := range scans {
			all.Segments = append(all.Segments, scan.Segments...)
		}
		dead.wantWaiting(all, whole(batches...))
	}
}

func TestNotesAreReplacedAbsorbedAndRemoved(t *testing.T) {
	cfg := Config{Path: t.TempDir(), Shared: true}
	first, second := openRig(t, cfg), openRig(t, cfg)
	for _, r := range []*rig{first, second} {
		r.SetNote(func() []byte { return []byte("1") })
		check.NoError(t, r.Close(context.Background()))
	}
	r := openRig(t, cfg)
	check.Equal(t, "notes", len(r.scan.Notes), 2)
	r.SetNote(func() []byte { return []byte("2") }, r.scan.Notes...)
	check.NoError(t, r.Close(context.Background()))

	r = openRig(t, cfg)
	check.Equal(t, "notes", len(r.scan.Notes), 1)
	check.Equal(t, "content", string(r.scan.Notes[0].Content), "2")
	r.SetNote(func() []byte { return nil }, r.scan.Notes...)
	check.NoError(t, r.Close(context.Background()))
	check.Equal(t, "files", glob(t, cfg.Path, "*"), nil)
}

func TestRejectedBatchesStayWithinTheirLimitNewestFirst(t *testing.T) {
	const limit = 8 * blockSize
	r := openRig(t, Config{Path: t.TempDir(), RejectedBytes: limit, Disk: unsynced{}})
	dir := filepath.Join(r.dir.path, rejectedDir)
	for n := range uint64(1000) {
		request := requestOf(n)
		check.NoError(t, r.SetAside(Batch{ID: n, Items: itemsPerBatch, Size: len(request)}, "bad", r.codec.Compress(request)))
		files, err := list(dir)
		check.NoError(t, err)
		if space := spaceOf(files); space > limit {
			t.Fatalf("they take %d bytes", space)
		}
	}
	check.ErrorHas(t, r.SetAside(Batch{Items: 1}, "bad", make([]byte, limit)), "WithRejectedBytes")
	check.NoError(t, r.Close(context.Background()))

	r = openRig(t, Config{Path: r.dir.path})
	r.wantWaiting(r.scan, nil)
	check.Equal(t, "warnings", r.warnings, nil)

	// The directory is a spool in its own right.
	r = openRig(t, Config{Path: dir})
	kept, _ := r.waiting(r.scan)
	if len(kept) < 100 || kept[uint64(1000-len(kept))] == 0 || kept[999] == 0 {
		t.Errorf("these were kept: %v", kept)
	}
}
