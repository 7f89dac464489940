package otlp_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	otlpexporter "github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// sickDisk delays each read, write or sync, and fails some syncs. It makes no real ones.
// While it is full, every write fails.
type sickDisk struct {
	spool.OS
	readTime, writeTime, syncTime atomic.Int64
	syncFailures                  atomic.Int64
	written                       atomic.Int64
	full                          atomic.Bool
}

func (d *sickDisk) option(s *config.Settings) { s.Store.Disk = d }

func (d *sickDisk) Open(path string) (*os.File, error) {
	time.Sleep(time.Duration(d.readTime.Load()))
	return d.OS.Open(path)
}

func (d *sickDisk) Create(path string, data []byte) error {
	return d.write(data, func() error { return d.OS.Create(path, data) })
}

func (d *sickDisk) WriteAt(path string, data []byte, offset int64) error {
	return d.write(data, func() error { return d.OS.WriteAt(path, data, offset) })
}

func (d *sickDisk) write(data []byte, healthy func() error) error {
	if d.full.Load() {
		return syscall.ENOSPC
	}
	time.Sleep(time.Duration(d.writeTime.Load()))
	d.written.Add(int64(len(data)))
	return healthy()
}

func (d *sickDisk) Sync(string) error {
	time.Sleep(time.Duration(d.syncTime.Load()))
	if d.syncFailures.Add(-1) >= 0 {
		return syscall.EIO
	}
	return nil
}

func (*sickDisk) SyncDir(string) error { return nil }

// hangingDisk returns a disk whose writes take 90 s each, until the test ends.
func (r *rig) hangingDisk() *sickDisk {
	disk := new(sickDisk)
	disk.writeTime.Store(int64(90 * time.Second))
	r.Cleanup(func() { r.heal(disk) })
	return disk
}

func (r *rig) heal(disk *sickDisk) {
	disk.readTime.Store(0)
	disk.writeTime.Store(0)
	disk.syncTime.Store(0)
	r.sleep(90 * time.Second)
}

// took returns how long f takes.
func took(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func TestAProcessorLosesNothingToWritesThatHang(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir, disk := r.TempDir(), r.hangingDisk()
		r.collector.Always(otlptest.Accept().After(20 * time.Millisecond))
		r.start(otlp.WithSpool(dir), disk.option)
		processor := otlp.NewSpanProcessor(r.exporter.(*otlp.TraceExporter))
		tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(processor)).Tracer("test")
		seconds := check.Scale(10, 20, 100)
		for range 10 * seconds {
			for range 80 {
				_, span := tracer.Start(r.Context(), "request")
				span.End()
			}
			r.sleep(100 * time.Millisecond)
		}
		r.sleep(10 * time.Second)
		r.wantStats(otlp.Stats{Delivered: int64(800 * seconds)})
		check.Equal(r, "reported", len(r.reports.with("journal hangs")) > 0, true)

		r.heal(disk)
		check.NoError(r, processor.Shutdown(context.Background()))
		check.Equal(r, "files", batchFiles(r, dir), nil)
	})
}

func TestExportCallsDoNotWaitForWritesThatHang(t *testing.T) {
	everywhere(t, func(r *rig) {
		dir, disk := r.TempDir(), r.hangingDisk()
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		r.start(otlp.WithSpool(dir), disk.option)
		for _, want := range []time.Duration{time.Second, 0, 0} {
			check.Equal(r, "wait", took(func() { check.ErrorIs(r, r.export(2), otlp.ErrNotSpooled) }), want)
		}
		r.wantReports("a write to the spool hangs", 1)
		r.heal(disk)
		check.Equal(r, "on disk", r.Status().Queue.OnDisk, true)
		check.Equal(r, "items on disk", r.itemsOnDisk(dir), 6)
	})
}

func TestABacklogOnDiskIsSentWhileWritesHang(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		dir := r.TempDir()
		r.leave(check.Scale(100, 3500, 10_000), otlp.WithSpool(dir)) // more than is loaded at once
		r.start(otlp.WithSpool(dir), r.hangingDisk().option)
		_ = r.export(2) // which is not on disk
		r.sleep(time.Minute)
		r.wantAllArrived()
	})
}

func TestADiskThatIsOnlySlowGetsEachBatchOnce(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		dir, disk := r.TempDir(), r.hangingDisk()
		disk.writeTime.Store(int64(1500 * time.Millisecond))
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		r.start(otlp.WithSpool(dir), disk.option)
		for range 20 {
			check.ErrorIs(r, r.export(2), otlp.ErrNotSpooled)
		}
		r.sleep(time.Minute)
		check.Equal(r, "items on disk", r.itemsOnDisk(dir), 40)
		content, err := os.ReadFile(batchFiles(r, dir)[0])
		check.NoError(r, err)
		check.Equal(r, "records", bytes.Count(content, []byte("HFR2")), 20)
	})
}

func TestARelayDeliversAndIsNotReadyWhileWritesHang(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		disk := r.hangingDisk()
		p, _, err := otlpexporter.New(encode.Traces, r.options(otlp.WithSharedSpool(r.TempDir()), disk.option,
			otlp.WithAnswerWait(50*time.Millisecond), func(s *config.Settings) { s.SpoolOrRefuse = true }))
		check.NoError(r, err)
		export := func() error {
			payload, _ := encode.Spans(serverSpans(1), selftrace.Filter{})
			return p.Export(r.Context(), payload)
		}
		r.collector.Always(otlptest.Accept().After(200 * time.Millisecond))
		for _, want := range []time.Duration{time.Second, 200 * time.Millisecond} {
			check.Equal(r, "wait", took(func() { check.NoError(r, export()) }), want)
		}
		check.ErrorIs(r, p.Refusing(), delivery.ErrSpoolUnwritable)
		r.wantReports("a write to the spool hangs", 1)

		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		check.Equal(r, "wait", took(func() { check.ErrorIs(r, export(), delivery.ErrSpoolUnwritable) }), 0)
		r.heal(disk)
		check.NoError(r, p.Refusing())
		check.NoError(r, export())
		check.Equal(r, "stats", p.Stats(), otlp.Stats{Delivered: 2, Queued: 1})
		check.NoError(r, p.Shutdown(r.Context(), nil))
	})
}

func TestASyncThatHangsIsReportedAndHoldsUpOneCall(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		disk := r.hangingDisk()
		disk.syncTime.Store(disk.writeTime.Swap(0))
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		r.start(otlp.WithSpool(r.TempDir()), otlp.WithSpoolSync(), disk.option)
		for _, want := range []time.Duration{time.Second, 0} {
			check.Equal(r, "wait", took(func() { check.ErrorIs(r, r.export(2), otlp.ErrNotSpooled) }), want)
			r.sleep(15 * time.Second)
		}
		r.wantReports("a sync of the spool hangs", 1)
	})
}

func TestADiskThatHangsHoldsUpOnlyTheFirstFlush(t *testing.T) {
	for _, hangs := range []string{"writes", "syncs"} {
		inBubble(t, logs, protobufWire, func(r *rig) {
			disk := r.hangingDisk()
			if hangs == "syncs" {
				disk.syncTime.Store(disk.writeTime.Swap(0))
			}
			r.collector.Script(otlptest.Throttle(5 * time.Second))
			r.start(otlp.WithSpool(r.TempDir()), disk.option)
			_ = r.export(2) // which may not be on disk
			r.sleep(20 * time.Second)
			for range 3 {
				_ = r.export(2)
				check.Equal(r, "wait while "+hangs+" hang", took(func() { _ = r.ForceFlush(context.Background()) }), 0)
			}
			r.wantAllArrived()
		})
	}
}

func TestDataIsWrittenAgainAfterASyncFails(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		disk := new(sickDisk)
		disk.syncFailures.Store(1)
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		r.start(otlp.WithSpool(r.TempDir()), disk.option)
		r.queue(3, 2)
		once := disk.written.Load()
		r.sleep(time.Minute)
		r.wantReports("the spool cannot be synced", 1)
		check.Equal(r, "bytes written", disk.written.Load(), 2*once)
		check.NoError(r, r.Shutdown(context.Background()))
	})
}

func TestADamagedLastRecordIsCountedAndKeptBesideAForeignFile(t *testing.T) {
	for name, ruin := range map[string]func(record []byte) []byte{
		"its magic":          func(b []byte) []byte { b[0] ^= 1; return b },
		"its count of items": func(b []byte) []byte { b[27] ^= 0x10; return b },
		"its whole header":   func(b []byte) []byte { clear(b[:48]); return b },
		"its header and end": func(b []byte) []byte { b[5] ^= 1; return b[:60] },
		"its body":           func(b []byte) []byte { b[len(b)-1] ^= 1; return b },
		"cut in its body":    func(b []byte) []byte { return b[:len(b)-5] },
		"cut in its header":  func(b []byte) []byte { return b[:40] },
	} {
		t.Run(name, func(t *testing.T) {
			for _, intact := range []int{0, 2} {
				inBubble(t, traces, protobufWire, func(r *rig) {
					dir := r.TempDir()
					r.collector.Always(otlptest.Throttle(time.Hour))
					r.start(otlp.WithSpool(dir))
					r.queue(intact+1, 10)
					dir = r.afterKill(dir)
					victim := batchFiles(r, dir)[0]
					content, err := os.ReadFile(victim)
					check.NoError(r, err)
					last := bytes.LastIndex(content, []byte("HFR2"))
					damaged := ruin(content[last:])
					check.NoError(r, os.WriteFile(victim, content[:last+len(damaged)], 0o600))
					check.NoError(r, os.WriteFile(filepath.Join(dir, "traces", ".DS_Store"), nil, 0o600))

					r.collector.Always(otlptest.Accept())
					r.start(otlp.WithSpool(dir))
					r.sleep(time.Second)
					r.wantStats(otlp.Stats{Delivered: int64(10 * intact), Dropped: 10})
					r.wantReports(".DS_Store", 1)
					r.wantReports("10 spans dropped", 1)
					check.NoError(r, r.Shutdown(context.Background()))
					check.Equal(r, "gaps", gapItems(r.collector), map[string]int64{"dropped unreadable": 10})
					check.Equal(r, "files", batchFiles(r, dir), []string{victim + ".damaged"})
					kept, err := os.ReadFile(victim + ".damaged")
					check.NoError(r, err)
					check.Equal(r, "what is kept", kept, damaged)
				})
			}
		})
	}
}

// A bubble's clock starts in the year 2000.
func TestDataFromAClockThatWasWrongIsSentAndStillExpires(t *testing.T) {
	toPresent := func(r *rig) { r.sleep(time.Until(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))) }
	for name, fill := range map[string]func(r *rig) (dir string){
		"format 2": func(r *rig) string { defer toPresent(r); return r.fillSpool(3) },
		"format 1": func(r *rig) string { defer toPresent(r); return r.fillSpool1(3, 2) },
		"ahead": func(r *rig) string {
			dir := r.TempDir()
			check.NoError(r, os.CopyFS(dir, os.DirFS("testdata/spool-685f1c9/exclusive")))
			return dir
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, traces, protobufWire, func(r *rig) {
				dir := fill(r)
				r.start(otlp.WithSpool(r.afterKill(dir)))
				r.sleep(time.Minute)
				items := r.Stats().Delivered
				check.Equal(r, "sent", items >= 4 && r.Stats() == otlp.Stats{Delivered: items}, true)
				check.NoError(r, r.Shutdown(context.Background()))

				r.collector.Always(otlptest.Throttle(10 * time.Minute))
				r.start(otlp.WithSpool(dir), otlp.WithMaxAge(time.Hour))
				r.sleep(time.Hour - time.Second)
				r.wantStats(otlp.Stats{Queued: items})
				r.sleep(time.Second)
				r.wantStats(otlp.Stats{Dropped: items})
			})
		})
	}
}
