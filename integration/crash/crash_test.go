// Package crash_test checks that what a program logs through a bridge survives its exit.
package crash_test

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/bridges/otelslog"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

const childVariable = "TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		m.Run()
		return
	}
	if _, err := holdfast.Start(context.Background()); err != nil {
		panic(err)
	}
	slog.SetDefault(slog.New(patient{otelslog.NewHandler("shop")}))
	log.Fatal("cannot reach the database")
}

// patient makes up for a machine so busy that a call gave up waiting for the journal.
type patient struct{ slog.Handler }

func (p patient) Handle(ctx context.Context, r slog.Record) error {
	err := p.Handler.Handle(ctx, r)
	if time.Since(r.Time) >= 20*time.Millisecond {
		time.Sleep(time.Second)
	}
	return err
}

func TestLogFatalArrivesAfterTheRestart(t *testing.T) {
	backend, err := otlptest.Start()
	check.NoError(t, err)
	defer backend.Stop()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.URL())
	t.Setenv("OTEL_BLRP_SCHEDULE_DELAY", "600000")
	t.Setenv("HOLDFAST_SPOOL_DIR", t.TempDir())
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = append(os.Environ(), childVariable+"=1")
	check.ErrorHas(t, child.Run(), "exit status 1")

	tel, err := holdfast.Start(t.Context())
	check.NoError(t, err)
	check.NoError(t, tel.Shutdown(t.Context()))
	var got []string
	for _, req := range backend.Requests() {
		for _, res := range req.Logs.ResourceLogs().All() {
			for _, record := range res.ScopeLogs().At(0).LogRecords().All() {
				got = append(got, record.EventName()+record.Body().Str())
			}
		}
	}
	check.Equal(t, "records", slices.Sorted(slices.Values(got)), []string{"cannot reach the database", telemetry.CrashName})
}
