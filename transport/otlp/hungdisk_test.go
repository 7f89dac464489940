package otlp_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/transport/otlp"
)

// hungDisk makes no file while it is hung.
type hungDisk struct {
	sickDisk
	hung atomic.Bool
	back chan struct{}
}

func (d *hungDisk) Create(path string, data []byte) error {
	if d.hung.Load() {
		<-d.back
	}
	return d.sickDisk.Create(path, data)
}

func (d *hungDisk) option(s *config.Settings) { s.Store.Disk = d }

// release lets the disk go on, and waits until the spool in dir is closed.
func (d *hungDisk) release(t *testing.T, dir string) {
	close(d.back)
	for range 1000 {
		if exp, err := otlp.NewTraceExporter(t.Context(), otlp.WithSpool(dir), through(throttles)); err == nil {
			_ = exp.Shutdown(context.Background())
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Error("the spool stays locked")
}

func TestShutdownGivesUpWritingToAHungDisk(t *testing.T) {
	dir, disk := t.TempDir(), &hungDisk{back: make(chan struct{})}
	o := startOutage(t, otlp.WithSpool(dir), disk.option)
	disk.full.Store(true)
	o.export(serverSpans(3), 1)
	disk.hung.Store(true)
	defer disk.release(t, dir)
	done := make(chan error, 1)
	go func() { done <- o.Shutdown(expired()) }()
	select {
	case err := <-done:
		check.ErrorIs(t, err, otlp.ErrDropped)
		check.Equal(t, "stats", o.Stats(), otlp.Stats{Dropped: 3})
	case <-time.After(20 * time.Second):
		t.Error("Shutdown waits for the disk")
	}
}

func TestDeliveryGoesOnWhenSavingProgressHangs(t *testing.T) {
	dir, disk := t.TempDir(), &hungDisk{back: make(chan struct{})}
	o := startOutage(t, otlp.WithSpool(dir))
	o.export(serverSpans(512), 60)
	check.NoError(t, o.Shutdown(context.Background()))
	disk.hung.Store(true)
	accepts := func(*http.Request) (*http.Response, error) { return answer(http.StatusOK, nil, nil), nil }
	exp, err := otlp.NewTraceExporter(t.Context(), otlp.WithSpool(dir), through(accepts), disk.option)
	check.NoError(t, err)
	for until := time.Now().Add(20 * time.Second); exp.Stats().Queued > 0 && time.Now().Before(until); {
		time.Sleep(10 * time.Millisecond)
	}
	stats := exp.Stats()
	close(disk.back)
	check.NoError(t, exp.Shutdown(context.Background()))
	check.Equal(t, "stats", stats, otlp.Stats{Delivered: 60 * 512})
	check.Equal(t, "files", batchFiles(t, dir), nil)
}
