package otlp_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
)

// recoveringFrom fills that share of a spool in an outage, at a twentieth of it a second.
// Then the backend takes a third more than comes, of which fresh spans get nearly half.
// Quick retries make it do so at once.
func (r *rig) recoveringFrom(share float64, limit int64, spanBytes int, opts ...otlp.Option) (dir string) {
	perSecond := float64(limit) / 20 / float64(spanBytes)
	backend := &remote{link: testkit.NewLink(perSecond*float64(spanBytes+70)*4/3, 5*time.Millisecond)}
	backend.down.Store(true)
	dir = r.TempDir()
	r.sender = open(r.T, traces, append(opts, otlp.WithSharedSpool(dir), otlp.WithSpoolBytes(limit), through(backend.RoundTrip),
		otlp.WithPolicy(resilience.Forever().Base(50*time.Millisecond).Cap(100*time.Millisecond)), otlp.WithBreaker(5, 100*time.Millisecond))...)
	load{traces, 1, time.Duration(float64(time.Second) / perSecond), spanBytes}.run(r)
	for float64(r.Status().Queue.Bytes) < share*float64(limit) {
		r.sleep(100 * time.Millisecond)
	}
	backend.down.Store(false)
	return dir
}

func asRelay(s *config.Settings) {
	s.SpoolOrRefuse, s.Store.NeverEvict, s.AnswerWait = true, true, 50*time.Millisecond
}

func TestDiskUseFallsWithTheBacklogWhileFreshDataGoesFirst(t *testing.T) {
	limit := check.Scale[int64](2<<20, 4<<20, 32<<20)
	for _, tc := range []struct {
		relay     bool
		spanBytes int
	}{{false, 10_000}, {true, 10_000}, {false, int(limit / 50)}} {
		t.Run(fmt.Sprintf("%+v", tc), func(t *testing.T) {
			inBubble(t, traces, protobufWire, func(r *rig) {
				disk := new(sickDisk)
				opts := []otlp.Option{disk.option}
				if tc.relay {
					opts = append(opts, asRelay)
				}
				dir := r.recoveringFrom(0.7, limit, tc.spanBytes, opts...)
				atFirst := r.Status()
				perItem := atFirst.Queue.Bytes / atFirst.Items.Queued
				var peak int64
				for status := atFirst; status.Items.Queued > 2; status = r.Status() {
					space := spaceOf(r, batchFiles(r, dir))
					peak = max(peak, space)
					if space > status.Items.Queued*perItem*4/3+limit/6 || status.Items.Dropped > 0 || time.Since(r.began) > time.Hour {
						r.Fatalf("the spool takes %d bytes, with %+v", space, status.Items)
					}
					r.sleep(time.Second)
				}
				r.Logf("at most %d%% of the limit was used, and %.2f bytes were written for each that came",
					100*peak/limit, float64(disk.written.Load())/float64(r.Stats().Delivered*perItem))
				if peak > limit*85/100 {
					r.Errorf("the spool grew to %d bytes", peak)
				}
			})
		})
	}
}

// cramped is a disk with no room for a second copy of a file.
type cramped struct{ sickDisk }

func (d *cramped) Create(path string, data []byte) error {
	if strings.Contains(path, ".tmp") {
		return syscall.ENOSPC
	}
	return d.sickDisk.Create(path, data)
}

func TestNoRecoveryIsPromisedThatEndsInALoss(t *testing.T) {
	check.SkipIfShort(t)
	for _, tc := range []struct {
		full             float64
		cramped, mayLose bool
	}{{0.7, false, false}, {0.8, false, false}, {0.87, false, true}, {0.92, false, true}, {0.7, true, true}} {
		t.Run(fmt.Sprintf("%+v", tc), func(t *testing.T) {
			inBubble(t, traces, protobufWire, func(r *rig) {
				option := new(sickDisk).option
				if tc.cramped {
					option = func(s *config.Settings) { s.Store.Disk = new(cramped) }
				}
				r.recoveringFrom(tc.full, 4<<20, 10_000, option)
				var promises int
				for _, f := range r.watchUntil(func(s otlp.Stats) bool { return s.Dropped > 0 || s.Queued <= 2 }) {
					if f.Trend == telemetry.TrendShrinking && f.LossAt.IsZero() {
						promises++
					}
				}
				if lost := r.Stats().Dropped > 0; lost == (promises > 0) || lost && !tc.mayLose {
					r.Errorf("a recovery was promised %d times, and the end is %+v", promises, r.Stats())
				}
			})
		})
	}
}
