package otlp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

var spooling = contract{
	{"a call that gets its answer writes nothing", func(r *rig) {
		dir := r.TempDir()
		r.start(otlp.WithSpool(dir))
		r.collector.Decide(func(otlptest.Request) otlptest.Reply {
			check.Equal(r, "files during the request", batchFiles(r, dir), nil)
			return otlptest.Accept().After(500 * time.Millisecond)
		})
		r.queue(3, 2)
		check.Equal(r, "files", batchFiles(r, dir), nil)
	}},
	{"any other call writes before it returns", func(r *rig) {
		dir := r.TempDir()
		r.start(otlp.WithSpool(dir))
		r.collector.Always(otlptest.Accept().After(5 * time.Second))
		check.NoError(r, r.send(r.deadlineIn(0), []int{9}, ""))
		for i := range 3 { // the first times out, and the others do not wait
			r.queue(1, 2)
			check.Equal(r, "items on disk", r.itemsOnDisk(dir), 2*i+3)
		}
		r.sleep(time.Minute)
		r.wantStats(otlp.Stats{Delivered: 7})
		check.Equal(r, "files", batchFiles(r, dir), nil)
	}},
	{"the next start sends the spool unprompted, oldest first, on any wire", func(r *rig) {
		dir := r.fillSpool(12, otlp.WithCompression(otlp.GzipCompression), otlp.WithHeaders(map[string]string{"key": "hunter22"}))
		r.wantElapsed(0)
		r.wantStats(otlp.Stats{Queued: 24})
		r.wantReports("dropped", 0)
		for _, file := range batchFiles(r, dir) {
			if content, _ := os.ReadFile(file); bytes.Contains(content, []byte("hunter22")) {
				r.Errorf("%s holds a header", file)
			}
		}
		r.wire = wires[(slices.IndexFunc(wires, func(w wire) bool { return w.name == r.wire.name })+1)%len(wires)]
		r.start(otlp.WithSpool(dir), otlp.WithCompression(otlp.ZstdCompression), otlp.WithConcurrency(1))
		r.wantStats(otlp.Stats{Delivered: 24})
		check.Equal(r, "order", accepted(r.collector), upTo(0, 24))
		check.Equal(r, "files", batchFiles(r, dir), nil)
	}},
	{"shutdown in mid-request keeps to its patience and deletes nothing", func(r *rig) {
		dir := r.TempDir()
		r.collector.Always(otlptest.Hang())
		for _, ctx := range []context.Context{r.deadlineIn(0), context.Background()} {
			r.start(otlp.WithSpool(dir))
			r.queue(2, 2)
			check.NoError(r, r.Shutdown(ctx))
		}
		r.wantGaveUpAfter(11 * time.Second) // one call's wait, and one shutdown's
		check.Equal(r, "spans left open", len(r.recording.Started()), len(r.recording.Ended()))
		r.collector.Always(otlptest.Accept())
		r.start(otlp.WithSpool(dir))
		r.wantAllArrived()
	}},
	{"a spooled batch can be split", func(r *rig) {
		r.padding = strings.Repeat("x", 1000)
		r.start(otlp.WithSpool(r.fillSpool(3)), otlp.WithMaxRequestSize(1800))
		r.wantAllArrived()
		r.wantStats(otlp.Stats{Delivered: 6})
	}},
	{"the spool's size is bounded", func(r *rig) {
		const limit = 64 << 10 // for four batches, and not for five
		r.padding = noise(16_500)
		dir := r.fillSpool(10)
		r.collector.Always(unavailable)
		r.start(otlp.WithSpool(dir), otlp.WithSpoolBytes(limit))
		r.wantStats(otlp.Stats{Dropped: 12, Queued: 8})
		r.queue(1, 2)
		r.wantStats(otlp.Stats{Dropped: 14, Queued: 8})
		check.Equal(r, "items on disk", r.itemsOnDisk(dir), 8)
		r.queue(5, 2)
		r.sleep(0)
		if space := spaceOf(r, batchFiles(r, dir)); space > limit {
			r.Errorf("the spool takes %d bytes", space)
		}
		r.collector.Always(otlptest.Accept())
		r.sleep(time.Minute)
		kept := int(r.Stats().Delivered)
		check.Equal(r, "items", sorted(accepted(r.collector)), upTo(32-max(kept, 6), 32))
		r.wantReports("the spool is full", 2)
	}},
	{"the spool's age is bounded, across restarts", func(r *rig) {
		dir := r.fillSpool(2)
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		r.sleep(23 * time.Hour)
		r.start(otlp.WithSpool(dir))
		r.sleep(time.Hour - time.Second)
		r.wantStats(otlp.Stats{Queued: 4})
		r.sleep(time.Second)
		r.wantStats(otlp.Stats{Dropped: 4})
		check.Equal(r, "files", batchFiles(r, dir), nil)
	}},
}

func TestShutdownRemovesAllThatWasDelivered(t *testing.T) {
	check.SkipIfShort(t)
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.fillSpool(5000)
		r.start(otlp.WithSpool(dir))
		check.NoError(r, r.Shutdown(r.Context()))
		check.Equal(r, "files", len(batchFiles(r, dir)), 0)
		r.wantStats(otlp.Stats{Delivered: 10_000})
	})
}

func TestSpoolWithBadFilesOfFormat1(t *testing.T) {
	for name, ruin := range map[string]func([]byte) []byte{
		"emptied":       func([]byte) []byte { return nil },
		"truncated":     func(b []byte) []byte { return b[:len(b)-1] },
		"extended":      func(b []byte) []byte { return append(b, 0) },
		"zeroed":        func(b []byte) []byte { return make([]byte, len(b)) },
		"header flip":   func(b []byte) []byte { b[15] ^= 1; return b },
		"payload flip":  func(b []byte) []byte { b[len(b)-9] ^= 0x10; return b },
		"newer version": func(b []byte) []byte { b[7] = 2; return b },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, traces, protobufWire, func(r *rig) {
				dir := r.fillSpool1(3, 2)
				victim := batchFiles(r, dir)[1]
				content, err := os.ReadFile(victim)
				check.NoError(r, err)
				content = ruin(content)
				check.NoError(r, os.WriteFile(victim, content, 0o600))

				r.start(otlp.WithSpool(dir))
				r.wantStats(otlp.Stats{Delivered: 4, Dropped: 2})
				check.Equal(r, "items", sorted(accepted(r.collector)), []int{0, 1, 4, 5})
				r.wantReports(filepath.Base(victim), 1)
				kept, _ := filepath.Glob(victim + "*")
				if len(kept) != 1 {
					r.Fatalf("the file was not kept: %v", kept)
				}
				after, err := os.ReadFile(kept[0])
				check.NoError(r, err)
				check.Equal(r, "its content", after, content)
			})
		})
	}
}

func TestSpoolLeavesAloneWhatItDoesNotUnderstand(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		dir := r.fillSpool(2)
		inside := func(name string) string { return filepath.Join(dir, "logs", name) }
		foreign := []string{"notes.txt", "x.tmp", "0000000000000009-1-1-9.v2", "9-1-1-9.v1"}
		for _, name := range foreign {
			check.NoError(r, os.WriteFile(inside(name), []byte("theirs"), 0o600))
		}
		// Old enough to be evicted unread, but of a later format.
		const newer, halfWritten = "0000000000000000-1-1-9.v1", "0000000000000008-1-1-9.v1.tmp"
		check.NoError(r, os.WriteFile(inside(newer), []byte("HFSPOOL\x02"), 0o600))
		check.NoError(r, os.WriteFile(inside(halfWritten), []byte("HF"), 0o600))

		r.start(otlp.WithSpool(dir), otlp.WithoutGaps())
		r.wantAllArrived()
		r.wantReports("holds 4 files", 1)
		left, _ := fs.Glob(os.DirFS(inside("")), "*")
		check.Equal(r, "files", left, slices.Sorted(slices.Values(append(foreign, newer, "lock"))))
	})
}

func TestSpoolThatCannotBeWritten(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a directory that holds an open file cannot be renamed")
	}
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.TempDir()
		inside := filepath.Join(dir, "traces")
		r.start(otlp.WithSpool(dir))
		r.collector.Always(unavailable)
		check.NoError(r, errors.Join(os.Rename(inside, inside+".away"), os.WriteFile(inside, nil, 0o600)))
		check.ErrorIs(r, r.export(2), otlp.ErrNotSpooled)
		r.wantStats(otlp.Stats{Queued: 2})

		// Shutdown writes what is only in memory, now that it can.
		check.NoError(r, errors.Join(os.Remove(inside), os.Rename(inside+".away", inside)))
		check.NoError(r, r.Shutdown(context.Background()))
		r.collector.Always(otlptest.Accept())
		r.start(otlp.WithSpool(dir))
		r.wantAllArrived()
	})
}

func TestSpoolIsPrivateAndExclusive(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := filepath.Join(r.TempDir(), "new", "spool")
		r.collector.Always(unavailable)
		for _, r.signal = range []signal{traces, metrics, logs} {
			r.start(otlp.WithSpool(" " + dir + "/ "))
			r.queue(1, 1)
			_, err := r.signal.open(r.options(otlp.WithSpool(dir))...)
			check.ErrorIs(r, err, otlp.ErrSpoolLocked)
			check.ErrorHas(r, err, "WithSpool", filepath.Join(dir, r.signal.name))
		}
		check.Equal(r, "files", len(batchFiles(r, dir)), 3)
		check.NoError(r, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
				return fmt.Errorf("%s has mode %v", path, info.Mode())
			}
			return err
		}))
	})
}

func TestForwarderThatFailsToStartReleasesItsSpools(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		dir := r.TempDir()
		r.start(otlp.WithSpool(dir))
		_, err := pdata.open(r.options(otlp.WithSpool(dir))...)
		check.ErrorIs(r, err, otlp.ErrSpoolLocked)
		open(r.T, traces, r.options(otlp.WithSpool(dir))...)
	})
}

func TestAKillRepeatsOnlyTheRequestInFlight(t *testing.T) {
	for _, s := range []signal{traces, metrics, logs} {
		inBubble(t, s, protobufWire, func(r *rig) {
			r.padding = strings.Repeat("x", 1000)
			dir := r.fillSpool1(3, 8)
			r.collector.Always(unavailable)
			r.start(otlp.WithSpool(dir))
			r.queue(3, 8)
			// Each request has room for a quarter of a batch, and each process lives
			// to send three. The fourth is in flight, and is not accepted.
			for len(accepted(r.collector)) < r.nextID && time.Since(r.began) < time.Hour {
				dir = r.afterKill(dir)
				_ = r.Shutdown(expired())
				r.collector.Always(otlptest.Hang())
				r.collector.Script(otlptest.Accept(), otlptest.Accept(), otlptest.Accept())
				r.start(otlp.WithSpool(dir), otlp.WithMaxRequestSize(2900), otlp.WithConcurrency(1))
				r.sleep(time.Second)
			}
			if r.wantAllArrived(); s.name != "traces" {
				check.Equal(r, "order", accepted(r.collector), upTo(0, r.nextID))
			}
			check.Equal(r, "files", batchFiles(r, dir), nil)
		})
	}
}

func TestADamagedRecordCostsOnlyItself(t *testing.T) {
	for name, ruin := range map[string]func(segment []byte, second int) []byte{
		"header": func(b []byte, second int) []byte { b[second+5] ^= 1; return b },
		"body":   func(b []byte, second int) []byte { b[second+60] ^= 1; return b },
		"zeroed": func(b []byte, second int) []byte { clear(b[second : second+70]); return b },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, logs, protobufWire, func(r *rig) {
				dir := r.fillSpool(3)
				victim := batchFiles(r, dir)[0]
				content, err := os.ReadFile(victim)
				check.NoError(r, err)
				check.NoError(r, os.WriteFile(victim, ruin(content, 1+bytes.Index(content[1:], []byte("HFR2"))), 0o600))

				r.start(otlp.WithSpool(dir))
				r.wantStats(otlp.Stats{Delivered: 4, Dropped: 2})
				check.Equal(r, "items", accepted(r.collector), []int{0, 1, 4, 5})
				r.wantReports(filepath.Base(victim), 1)
				check.Equal(r, "files", batchFiles(r, dir), []string{victim + ".damaged"})
			})
		})
	}
}

func TestADeletedDirectoryIsMadeAndLockedAgain(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a directory that holds an open file cannot be deleted")
	}
	for name, notice := range map[string]func(*rig){
		"at the next write": func(r *rig) { r.queue(1, 2) },
		"while idle":        func(r *rig) { r.sleep(5 * time.Second); r.nextID += 2 },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, logs, protobufWire, func(r *rig) {
				dir := filepath.Join(r.TempDir(), "spool")
				r.collector.Always(otlptest.Throttle(time.Minute))
				r.start(otlp.WithSpool(dir))
				r.queue(3, 2)
				r.sleep(time.Second)
				check.NoError(r, os.RemoveAll(dir))
				notice(r)
				r.wantReports("made and locked again", 1)
				r.wantReports("6 log records dropped", 1)
				_, err := logs.open(r.options(otlp.WithSpool(dir))...)
				check.ErrorIs(r, err, otlp.ErrSpoolLocked)
				r.queue(1, 2)
				stats := r.Stats()
				check.Equal(r, "items on disk", r.itemsOnDisk(dir), int(stats.Queued))
				check.Equal(r, "dropped", stats.Dropped, 6)
			})
		})
	}
}

func TestShutdownDoesNotCallDeletedDataQueued(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		if runtime.GOOS == "windows" {
			r.Skip("a directory that holds an open file cannot be deleted")
		}
		dir := r.TempDir()
		r.collector.Always(otlptest.Throttle(time.Minute))
		r.start(otlp.WithSpool(dir))
		r.queue(3, 2)
		check.NoError(r, os.RemoveAll(filepath.Join(dir, "logs")))
		check.ErrorIs(r, r.Shutdown(context.Background()), otlp.ErrDropped)
		r.wantStats(otlp.Stats{Dropped: 6})
	})
}

// syncCounter counts the syncs of segments and of their directory.
type syncCounter struct {
	spool.OS
	files, dirs atomic.Int64
}

func (d *syncCounter) Sync(string) error { d.files.Add(1); return nil }

func (d *syncCounter) SyncDir(path string) error {
	if filepath.Base(path) == "traces" {
		d.dirs.Add(1)
	}
	return nil
}

func TestWhenTheSpoolIsSynced(t *testing.T) {
	for name, tc := range map[string]struct {
		opts []otlp.Option
		then func(*rig)
		want bool
	}{
		"not by an export call": {then: func(*rig) {}},
		"unless it is asked to": {opts: []otlp.Option{otlp.WithSpoolSync()}, then: func(*rig) {}, want: true},
		"within a second":       {then: func(r *rig) { r.sleep(time.Second) }, want: true},
		"by a flush":            {then: func(r *rig) { _ = r.ForceFlush(expired()) }, want: true},
		"by Shutdown":           {then: func(r *rig) { _ = r.Shutdown(expired()) }, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, traces, protobufWire, func(r *rig) {
				disk := new(syncCounter)
				r.collector.Always(otlptest.Throttle(time.Minute))
				r.start(append(tc.opts, otlp.WithSpool(r.TempDir()), func(s *config.Settings) { s.Store.Disk = disk })...)
				r.queue(1, 2)
				tc.then(r)
				check.Equal(r, "file and directory synced", []bool{disk.files.Load() > 0, disk.dirs.Load() > 0}, []bool{tc.want, tc.want})
			})
		})
	}
}

func TestMemoryDoesNotGrowWithTheSpool(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithSpool(r.TempDir()))
		r.collector.Stop()
		r.padding = strings.Repeat("x", 50_000)
		before := testkit.LiveHeap()
		r.queue(200, 4) // 40 MB
		if grown := testkit.LiveHeap() - before; grown > 1<<20 {
			r.Errorf("the heap grew by %d bytes", grown)
		}
		r.wantStats(otlp.Stats{Queued: 800})
	})
}
