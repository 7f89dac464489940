package spoolcmd_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/cli/clitest"
	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

// journaled returns the spool of a running program that holds an ended and an open span,
// and a copy of that as the program's death would leave it.
func journaled(t *testing.T) (running, left string) {
	running, left = t.TempDir(), t.TempDir()
	opts := []otlp.Option{otlp.WithEndpoint(clitest.Collector(t).URL()), otlp.WithSpool(running)}
	records, err := otlp.NewLogExporter(t.Context(), opts...)
	check.NoError(t, err)
	spans, err := otlp.NewTraceExporter(t.Context(), opts...)
	check.NoError(t, err)
	loggers := sdklog.NewLoggerProvider(sdklog.WithProcessor(otlp.NewLogProcessor(records)))
	tracers := sdktrace.NewTracerProvider(
		sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(spans, sdktrace.WithBatchTimeout(time.Hour))),
		sdktrace.WithSpanProcessor(otlp.NewUnfinishedSpanProcessor(spans)))
	t.Cleanup(func() {
		check.NoError(t, tracers.Shutdown(context.Background()))
		check.NoError(t, loggers.Shutdown(context.Background()))
	})
	ctx, _ := tracers.Tracer("shop").Start(t.Context(), "request")
	_, query := tracers.Tracer("shop").Start(ctx, "query")
	query.End()
	check.Eventually(t, "the journal", func() bool {
		for _, path := range glob(t, running, "journal", "*.j1") {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), "request") && strings.Contains(string(content), "query") {
				return true
			}
		}
		return false
	})
	check.NoError(t, os.CopyFS(left, os.DirFS(running)))
	return running, left
}

func TestTheJournalOfADeadProcessIsWaitingData(t *testing.T) {
	running, dir := journaled(t)
	check.Equal(t, "a running program's", cat(t, running), nil)

	before := snapshot(t, dir)
	clitest.Run(t, "spool", "ls", dir).Exits(0).Prints("traces  waiting  2", "logs    waiting  1")
	clitest.Run(t, "spool", "cat", "--signal", "logs", dir).Exits(0).Prints("holdfast.crash")
	check.Equal(t, "printed", cat(t, filepath.Join(dir, "traces")), []string{"query", "request"})
	check.Equal(t, "files", snapshot(t, dir), before)

	c := clitest.Collector(t)
	send(t, c, dir).Exits(0).Prints("2 spans delivered", "1 log records delivered")
	send(t, c, dir).Exits(0).Prints("Nothing to send")
	check.Equal(t, "accepted", accepted(c), []string{"query", "request"})
	check.Equal(t, "journal", glob(t, dir, "journal", "*"), nil)
}

func TestDamageInAJournalIsReportedAndTheRestIsSent(t *testing.T) {
	_, dir := journaled(t)
	for _, path := range glob(t, dir, "journal", "*.j1") {
		check.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(snapshot(t, dir)[path], "query", "QUERY")), 0o600))
	}
	clitest.Run(t, "spool", "ls", dir).Exits(1).Complains("1 items are damaged")
	c := clitest.Collector(t)
	send(t, c, dir).Exits(1).Complains("damaged")
	check.Equal(t, "accepted", accepted(c), []string{"request"})
}
