package otlp_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func withKey(n int) otlp.Option { return withHeaders("api-key", fmt.Sprint(oldKey, n)) }

func (r *rig) wantStranded(items int64) {
	r.Helper()
	r.sleep(0)
	check.Equal(r, "stranded items", r.Status().Stranded.Items(), items)
}

func TestStrandedDataIsShownUntilItsOwnAgeLimit(t *testing.T) {
	for _, spools := range [][2]func(string) otlp.Option{
		{otlp.WithSharedSpool, otlp.WithSharedSpool}, {otlp.WithSpool, otlp.WithSharedSpool}, {otlp.WithSharedSpool, otlp.WithSpool},
	} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			dir := r.TempDir()
			r.leave(25, spools[0](dir), withKey(1), otlp.WithMaxAge(time.Hour))
			mark := strings.Split(filepath.Base(batchFiles(r, dir)[0]), "-")[1]
			r.start(spools[1](dir), withKey(2), otlp.WithMaxAge(time.Minute))
			r.sleep(time.Until(r.began.Add(time.Hour - time.Second)))
			check.Equal(r, "status", r.Status().Stranded, &telemetry.Stranded{Dir: dir, Signal: "traces", ByMark: []telemetry.StrandedData{
				{Mark: mark, Items: 50, Bytes: spaceOf(r, batchFiles(r, dir)), Oldest: r.began, Expires: r.began.Add(time.Hour)},
			}})
			check.Equal(r, "metric", r.recording.Metric(r, "holdfast.spool.stranded"), 50)
			r.wantStats(otlp.Stats{})
			r.wantReports("holds 50 items", 1)

			requests := len(r.collector.Requests())
			r.sleep(6 * time.Second)
			r.wantStranded(0)
			r.wantStats(otlp.Stats{Dropped: 50})
			r.wantReports("50 spans dropped: data for another endpoint or other headers grew too old", 1)
			check.Equal(r, "reason", r.Status().Losses.ByReason[0].Reason, "stranded")
			check.Equal(r, "files", batchFiles(r, dir), nil)
			check.NoError(r, r.Shutdown(context.Background()))
			check.Equal(r, "requests, of data or gaps", len(r.collector.Requests()), requests)
		})
	}
}

func TestDataIsStrandedOnlyWhileItsProgramDoesNotRun(t *testing.T) {
	for _, withSpool := range []func(string) otlp.Option{otlp.WithSpool, otlp.WithSharedSpool} {
		inBubble(t, logs, protobufWire, func(r *rig) {
			dir := r.TempDir()
			r.collector.Always(otlptest.Throttle(10 * time.Minute))
			r.start(withSpool(dir), withKey(1))
			r.queue(2, 2)
			program := r.sender
			r.start(otlp.WithSharedSpool(dir), withKey(2))
			r.wantStranded(0)
			check.NoError(r, program.Shutdown(context.Background()))
			r.sleep(5 * time.Second)
			r.wantStranded(4)

			r.collector.Always(otlptest.Accept())
			open(r.T, logs, r.options(withSpool(dir), withKey(1))...)
			r.sleep(5 * time.Second)
			r.wantStranded(0)
			r.wantAllArrived()
		})
	}
}

func TestSixKeysInTurnStayWithinTheLimit(t *testing.T) {
	limit := check.Scale[int64](1<<20, 1<<20, 8<<20)
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.TempDir()
		r.padding = noise(10_000)
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		var dropped int64
		for key := range 6 {
			r.start(otlp.WithSharedSpool(dir), otlp.WithSpoolBytes(limit), withKey(key))
			for range limit / 5000 {
				r.queue(1, 1)
				r.sleep(10 * time.Millisecond)
				if space := spaceOf(r, batchFiles(r, dir)); space > limit {
					r.Fatalf("with key %d the directory takes %d bytes", key, space)
				}
			}
			r.sleep(5 * time.Second)
			status := r.Status()
			dropped += status.Items.Dropped
			check.Equal(r, "items accounted for", dropped+status.Items.Queued+status.Stranded.Items(), int64(r.nextID))
			if key > 0 {
				own, stranded := status.Queue.Bytes, spaceOf(r, batchFiles(r, dir))-status.Queue.Bytes
				if min(own, stranded) < limit/3 {
					r.Errorf("with key %d the process has %d bytes, and stranded data %d", key, own, stranded)
				}
				check.Equal(r, "only the newest stays", time.Since(status.Stranded.ByMark[0].Oldest) < 2*time.Since(r.began)/time.Duration(key+1), true)
			}
			check.NoError(r, r.Shutdown(context.Background()))
		}
		check.Equal(r, "reported", len(r.reports.with("had more than its share")) >= 5, true)
	})
}

func TestStrandedDataStaysWhileNobodyNeedsItsRoom(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.TempDir()
		r.padding = noise(10_000)
		r.leave(100, otlp.WithSharedSpool(dir), otlp.WithSpoolBytes(1<<20), withKey(1))
		left := r.Stats().Queued
		r.start(otlp.WithSharedSpool(dir), otlp.WithSpoolBytes(1<<20), withKey(2))
		r.queue(10, 2)
		r.sleep(time.Minute)
		r.wantStranded(left)
	})
}

func TestARelayThatEvictsNothingCountsStrandedDataAgainstItsLimit(t *testing.T) {
	const limit = 1 << 20
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.TempDir()
		r.padding = noise(10_000)
		r.leave(100, otlp.WithSharedSpool(dir), withKey(1)) // three quarters of the limit
		r.collector.Always(otlptest.Throttle(10 * time.Minute))
		r.start(otlp.WithSharedSpool(dir), otlp.WithSpoolBytes(limit), withKey(2), asRelay)
		for taken := 0; r.export(1) == nil && taken < 200; taken++ {
			r.sleep(time.Second)
		}
		r.sleep(time.Minute)
		r.wantStranded(200)
		if space, stats := spaceOf(r, batchFiles(r, dir)), r.Stats(); space > limit || stats.Queued == 0 || stats.Dropped > 0 {
			r.Errorf("the directory takes %d bytes, with %+v", space, stats)
		}
	})
}

func TestStrandedDataOfRelease685f1c9IsShownAndNeverExpires(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		dir := r.TempDir()
		check.NoError(r, os.CopyFS(dir, os.DirFS("testdata/spool-685f1c9/shared")))
		r.sleep(time.Until(time.Date(2037, 1, 1, 0, 0, 0, 0, time.UTC)))
		r.start(otlp.WithSharedSpool(dir), otlp.WithMaxAge(time.Second))
		r.sleep(time.Minute)
		r.wantStranded(20)
		for _, data := range r.Status().Stranded.ByMark {
			check.Equal(r, "items, year and expiry", []any{data.Items, data.Oldest.UTC().Year(), data.Expires.IsZero()}, []any{int64(4), 2026, true})
		}
	})
}
