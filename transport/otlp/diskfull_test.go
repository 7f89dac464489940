//go:build linux || darwin

package otlp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/transport/otlp"
)

func init() {
	childRoles["diskfull"] = drainOnAFullDisk
	childRoles["descriptors"] = runOutOfDescriptors
}

// A file size limit of zero fails every write, as a full disk does.
func drainOnAFullDisk(args []string) error {
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, new(syscall.Rlimit)); err != nil {
		return err
	}
	var up atomic.Bool
	exp, err := traces.open(append(patient, otlp.WithEndpoint(args[0]), otlp.WithSpool(args[1]), otlp.WithMaxAge(100*365*24*time.Hour),
		through(func(req *http.Request) (*http.Response, error) {
			if !up.Load() {
				return answer(http.StatusServiceUnavailable, nil, nil), nil
			}
			return http.DefaultTransport.RoundTrip(req)
		}))...)
	if err != nil {
		return err
	}
	if err := exp.send(context.Background(), []int{4}, ""); !errors.Is(err, otlp.ErrNotSpooled) || !errors.Is(err, syscall.EFBIG) {
		return fmt.Errorf("the export call returned: %w", err)
	}
	up.Store(true)
	// With a spool a flush has one try, which a probe from before may have used.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for err := exp.ForceFlush(ctx); err != nil; err = exp.ForceFlush(ctx) {
		if ctx.Err() != nil {
			return fmt.Errorf("no flush succeeded in a minute: %w", err)
		}
		time.Sleep(time.Millisecond)
	}
	return exp.Shutdown(context.Background())
}

func TestAFullDiskKeepsTheBatchInMemoryAndStillDrains(t *testing.T) {
	collector, dir := startCollector(t), t.TempDir()
	check.NoError(t, os.CopyFS(dir, os.DirFS("testdata/spool-v1")))
	if out, err := child(t, "diskfull", collector.URL(), dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	check.Equal(t, "items", sorted(accepted(collector)), upTo(0, 5))
	left, _ := filepath.Glob(filepath.Join(dir, "traces", "*"))
	check.Equal(t, "files", left, []string{filepath.Join(dir, "traces", "lock")})
}

// runOutOfDescriptors exports while no file can be opened. It kills itself once
// the spool has caught up, which needs no further export.
func runOutOfDescriptors(args []string) error {
	reported := make(chan struct{}, 1)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		if errors.Is(err, syscall.EMFILE) && len(reported) == 0 {
			reported <- struct{}{}
		}
	}))
	recording := spantest.New()
	exp, err := traces.open(otlp.WithSpool(args[0]), through(throttles), otlp.WithMeterProvider(recording.MeterProvider))
	var usual syscall.Rlimit
	if err = errors.Join(err, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual)); err != nil {
		return err
	}
	if err := errors.Join(exp.send(context.Background(), []int{0}, ""), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max})); err != nil {
		return err
	}
	for id := 1; id <= 500; id++ {
		if err := exp.send(context.Background(), []int{id}, ""); !errors.Is(err, otlp.ErrNotSpooled) {
			return fmt.Errorf("the export call returned: %w", err)
		}
	}
	<-reported
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual); err != nil {
		return err
	}
	for recording.Metric(new(testing.T), "holdfast.queue.size", attribute.String("holdfast.queue.storage", "memory")) > 0 {
		time.Sleep(time.Millisecond)
	}
	return syscall.Kill(os.Getpid(), syscall.SIGKILL)
}

func TestBatchesReachTheDiskOnceThereAreDescriptorsAgain(t *testing.T) {
	collector, dir := startCollector(t), t.TempDir()
	out, err := child(t, "descriptors", dir).CombinedOutput()
	if err == nil || err.Error() != "signal: killed" {
		t.Fatalf("%v\n%s", err, out)
	}
	exp := openAt(t, collector.URL(), otlp.WithSpool(dir))
	check.NoError(t, exp.ForceFlush(t.Context()))
	check.Equal(t, "items", sorted(accepted(collector)), upTo(0, 501))
}
