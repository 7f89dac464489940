package otlp_test

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// setAside returns the numbers of the rejected items in a spool, by sending them.
func (r *rig) setAside(dir string) []int {
	r.Helper()
	copied, collector := r.TempDir(), startCollector(r.T, otlptest.InMemory())
	synctest.Wait()
	check.NoError(r, os.CopyFS(filepath.Join(copied, r.signal.name), os.DirFS(filepath.Join(dir, r.signal.name, "rejected"))))
	exp := open(r.T, r.signal, append(r.wire.options(r.T, collector), otlp.WithSpool(copied))...)
	check.NoError(r, exp.Shutdown(context.Background()))
	return sorted(accepted(collector))
}

func TestRejectedDataIsSetAsideWithItsReason(t *testing.T) {
	for _, s := range []signal{traces, metrics, logs} {
		inBubble(t, s, protobufWire, func(r *rig) {
			r.padding = strings.Repeat("x", 1000)
			dir := r.fillSpool(3)
			r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
				if ids := idsIn(req); slices.Contains(ids, 3) || slices.Contains(ids, 6) {
					return otlptest.Fail(http.StatusBadRequest, "no such field, hunter22")
				}
				return otlptest.Accept()
			})
			opts := []otlp.Option{otlp.WithSpool(dir), otlp.WithMaxRequestSize(1800), otlp.WithHeaders(map[string]string{"key": "hunter22"})}
			r.start(opts...)
			r.sleep(time.Minute)
			for range 5 { // the first is bad too, and the others show that
				r.offer(1, 1)
				r.sleep(10 * time.Second)
			}
			check.NoError(r, r.Shutdown(context.Background()))
			r.wantStats(otlp.Stats{Delivered: 9, Rejected: 2})
			check.Equal(r, "items set aside", r.setAside(dir), []int{3, 6})

			files, _ := filepath.Glob(filepath.Join(dir, "*", "rejected", "*"))
			content, err := os.ReadFile(files[0])
			check.NoError(r, err)
			check.Equal(r, "reasons", bytes.Count(content, []byte("no such field, [redacted]")), 2)

			requests := len(r.collector.Requests())
			r.start(opts...)
			r.sleep(time.Minute)
			check.Equal(r, "requests after a restart", len(r.collector.Requests()), requests)
			r.wantReports("left alone", 0)
		})
	}
}

func TestRejectedDataHasALimitOfItsOwn(t *testing.T) {
	check.SkipIfShort(t)
	for _, limit := range []int64{0, 64 << 10} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			dir := r.TempDir()
			r.padding = noise(4000)
			r.start(otlp.WithSpool(dir), otlp.WithSpoolBytes(32<<10), otlp.WithRejectedBytes(limit), otlp.WithStrictRetries())
			r.collector.Decide(func(req otlptest.Request) otlptest.Reply {
				switch ids := idsIn(req); {
				case slices.Contains(ids, 0):
					return unavailable
				case len(ids) > 0 && ids[0]%2 == 0:
					return otlptest.Fail(http.StatusBadRequest, "bad")
				}
				return otlptest.Accept()
			})
			for range 101 {
				_ = r.export(1)
				r.sleep(10 * time.Second)
			}
			r.wantStats(otlp.Stats{Delivered: 50, Rejected: 50, Queued: 1})
			files, _ := filepath.Glob(filepath.Join(dir, "*", "rejected", "*"))
			if space := spaceOf(r, files); space > limit || space < limit/2 {
				r.Errorf("rejected data takes %d bytes of %d", space, limit)
			}
			if limit > 0 {
				check.Equal(r, "the newest", slices.Max(r.setAside(dir)), 100)
			}
		})
	}
}
