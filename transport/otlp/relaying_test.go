package otlp_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// These are settings that only the relay has, and that depend on time.

func TestPipelinesThatShareAFlightLimitTakeTurns(t *testing.T) {
	inBubble(t, pdata, wires[0], func(r *rig) {
		limit := delivery.NewFlightLimit(1)
		fwd, err := otlp.NewForwarder(r.Context(), r.options(otlp.WithAnswerWait(time.Millisecond), func(s *config.Settings) { s.FlightLimit = limit })...)
		check.NoError(r, err)
		r.collector.Always(otlptest.Accept().After(time.Second))
		postTo(fwd.Handler(), "traces", "", spanWith(""))
		postTo(fwd.Handler(), "logs", "", `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{}]}]}]}`)
		time.Sleep(900 * time.Millisecond)
		check.Equal(r, "requests at once", len(r.collector.Requests()), 1)
		time.Sleep(1200 * time.Millisecond)
		check.Equal(r, "items", r.collector.Items(), 3)
		check.NoError(r, fwd.Shutdown(r.Context()))
	})
}

func TestWithoutAWorkingSpoolOnlyDeliveryIsASuccess(t *testing.T) {
	dir := t.TempDir()
	inBubble(t, pdata, wires[0], func(r *rig) {
		fwd, err := otlp.NewForwarder(r.Context(), r.options(otlp.WithSpool(dir), otlp.WithAnswerWait(time.Millisecond),
			func(s *config.Settings) { s.SpoolOrRefuse = true })...)
		check.NoError(r, err)
		time.Sleep(time.Second) // for the spool to come to rest
		check.NoError(r, os.RemoveAll(filepath.Join(dir, "traces")))
		check.NoError(r, os.WriteFile(filepath.Join(dir, "traces"), nil, 0o600))

		r.collector.Script(otlptest.Accept().After(200*time.Millisecond), otlptest.Hang())
		check.Equal(r, "with a distant backend", postTo(fwd.Handler(), "traces", "", spanWith("")).Code, http.StatusOK)
		check.Equal(r, "with a silent one", postTo(fwd.Handler(), "traces", "", spanWith("")).Code, http.StatusServiceUnavailable)
		time.Sleep(time.Minute)
		check.Equal(r, "counts", fwd.Stats().Traces, otlp.Stats{Delivered: 2})
		check.Equal(r, "requests", len(r.collector.Requests()), 2)
		_ = fwd.Shutdown(r.Context()) // which may tell of the directory
	})
}
