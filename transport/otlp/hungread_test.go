package otlp_test

import (
	"context"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	otlpexporter "github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/internal/otlp/selftrace"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// backlogOnSlowDisk spools that many batches of two items in an outage. It returns 3 s
// after the backend has come back to a disk on which each read takes readTime.
func (r *rig) backlogOnSlowDisk(dir string, batches int, readTime time.Duration) *sickDisk {
	disk := new(sickDisk)
	r.Cleanup(func() { r.heal(disk) })
	r.collector.Script(otlptest.Throttle(5 * time.Second))
	r.start(otlp.WithSpool(dir), disk.option)
	r.queue(batches, 2)
	r.sleep(0)
	disk.readTime.Store(int64(readTime))
	r.sleep(8 * time.Second)
	return disk
}

func TestNewSpansPassABacklogWhoseReadsHang(t *testing.T) {
	for _, writeTime := range []time.Duration{0, 90 * time.Second} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			dir := r.TempDir()
			disk := r.backlogOnSlowDisk(dir, 200, 90*time.Second)
			disk.writeTime.Store(int64(writeTime))
			for n := range int64(60) {
				check.Equal(r, "wait", took(func() { _ = r.export(1) }), 0) // which is not on disk
				r.wantStats(otlp.Stats{Delivered: n + 1, Queued: 400})
				r.sleep(time.Second)
			}
			r.wantReports("a read of the spool hangs", 1)
			r.heal(disk)
			r.wantAllArrived()
			check.Equal(r, "files", batchFiles(r, dir), nil)
		})
	}
}

func TestNewSpansPassDeferredDataWhoseReadHangs(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		disk := new(sickDisk)
		r.Cleanup(func() { r.heal(disk); r.sleep(time.Hour) })
		r.poison(unavailable, 0)
		r.start(otlp.WithSpool(r.TempDir()), disk.option)
		r.offer(1, 1)
		r.sleep(time.Minute)
		disk.readTime.Store(int64(time.Hour))
		r.sleep(10 * time.Minute)
		for n := range int64(60) {
			r.queue(1, 1)
			r.sleep(time.Second)
			r.wantStats(otlp.Stats{Delivered: n + 1, Queued: 1})
		}
	})
}

// If they passed the backlog, the backend might refuse that as too old.
func TestNewMetricsAreSpooledBehindABacklogWhoseReadsHang(t *testing.T) {
	inBubble(t, metrics, protobufWire, func(r *rig) {
		dir := r.TempDir()
		disk := r.backlogOnSlowDisk(dir, 20, 90*time.Second)
		check.Equal(r, "wait", took(func() { r.queue(5, 2) }), 0)
		check.Equal(r, "items on disk", r.itemsOnDisk(dir), 50)
		r.wantReports("a read of the spool hangs", 1)
		r.heal(disk)
		check.Equal(r, "items accepted", accepted(r.collector), upTo(0, 50))
	})
}

func TestABacklogIsSentFromADiskThatIsOnlySlowToRead(t *testing.T) {
	everywhere(t, func(r *rig) {
		const batches, readTime = 120, 1500 * time.Millisecond
		r.backlogOnSlowDisk(r.TempDir(), batches, readTime)
		r.sleep(batches * readTime)
		r.wantAllArrived()
	})
}

func TestShutdownLeavesABacklogWhoseReadsHang(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.TempDir()
		r.backlogOnSlowDisk(dir, 20, 90*time.Second)
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		check.ErrorIs(r, r.export(2), otlp.ErrNotSpooled)
		check.NoError(r, r.Shutdown(context.Background()))
		check.Equal(r, "items on disk", r.itemsOnDisk(dir), 42)
	})
}

func TestARelayDeliversAndIsNotReadyWhileReadsHang(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		disk := new(sickDisk)
		p, _, err := otlpexporter.New(encode.Traces, r.options(otlp.WithSharedSpool(r.TempDir()), disk.option,
			otlp.WithAnswerWait(50*time.Millisecond), func(s *config.Settings) { s.SpoolOrRefuse = true }))
		check.NoError(r, err)
		export := func() error {
			payload, _ := encode.Spans(serverSpans(1), selftrace.Filter{})
			return p.Export(r.Context(), payload)
		}
		r.collector.Script(otlptest.Throttle(5 * time.Second))
		for range 20 {
			check.NoError(r, export())
		}
		disk.readTime.Store(int64(90 * time.Second))
		r.sleep(8 * time.Second)
		_ = export() // which may be refused, since only its request shows that the backend is back
		r.sleep(0)
		delivered := p.Stats().Delivered
		check.NoError(r, export())
		check.Equal(r, "stats", p.Stats(), otlp.Stats{Delivered: delivered + 1, Queued: 20})
		check.ErrorIs(r, p.Refusing(), delivery.ErrSpoolUnwritable)

		r.heal(disk)
		check.NoError(r, p.Refusing())
		check.Equal(r, "stats", p.Stats(), otlp.Stats{Delivered: delivered + 21})
		check.NoError(r, p.Shutdown(r.Context(), nil))
	})
}
