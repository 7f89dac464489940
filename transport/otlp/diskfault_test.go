//go:build linux || darwin

package otlp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
)

func init() { childRoles["unreadable"] = drainWithoutDescriptors }

// drainWithoutDescriptors spools a batch, and then sets a limit on descriptors
// that makes reading it fail for a while.
func drainWithoutDescriptors(args []string) error {
	ctx := context.Background()
	var status atomic.Int32
	status.Store(http.StatusServiceUnavailable)
	opts := []otlp.Option{otlp.WithSpool(args[0]), otlp.WithPolicy(resilience.Forever().Base(time.Hour)), otlp.WithBreaker(2, time.Hour),
		otlp.WithFlushPatience(time.Second), through(func(*http.Request) (*http.Response, error) { return answer(int(status.Load()), nil, nil), nil })}
	exp, err := traces.open(opts...)
	if err != nil {
		return err
	}
	if err := exp.send(ctx, upTo(0, 3), ""); err != nil {
		return err
	}
	reports := make(chan error, 10)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { reports <- err }))

	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual); err != nil {
		return err
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max}); err != nil {
		return err
	}
	for range 3 {
		if err := exp.ForceFlush(ctx); !errors.Is(err, otlp.ErrQueued) {
			return fmt.Errorf("a flush returned: %w", err)
		}
	}
	if err := <-reports; !errors.Is(err, syscall.EMFILE) || !strings.Contains(err.Error(), "reading the spool") {
		return fmt.Errorf("the report is: %w", err)
	}
	if s := exp.Status(); s.Failures != 1 || s.WaitSource == telemetry.WaitBreaker {
		return fmt.Errorf("the disk's faults count against the backend: %+v", s)
	}
	status.Store(http.StatusOK)
	if err := errors.Join(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual), exp.ForceFlush(ctx)); err != nil || exp.Stats().Delivered != 3 {
		return fmt.Errorf("at last, %+v: %w", exp.Stats(), err)
	}
	return nil
}

func TestAFailedReadIsTheDisksFault(t *testing.T) {
	if out, err := child(t, "unreadable", t.TempDir()).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
