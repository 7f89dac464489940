package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/transport/otlp"
)

// compareDrains measures how much of a link's capacity a backlog uses. Each
// backlog would take d through a link that was never idle.
func compareDrains(out io.Writer, d time.Duration) error {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	table := newTable(out, "share of a link that a backlog uses, with a round trip of 50 ms")
	for _, rate := range []float64{75e3, 300e3, 5e6, 50e6} {
		perSecond, err := drain(testkit.NewLink(rate, 50*time.Millisecond), int64(rate*d.Seconds()))
		if err != nil {
			return fmt.Errorf("at %.0f bytes a second: %w", rate, err)
		}
		fmt.Fprintf(table, "  %.0f kB/s\t%.0f%%\n", rate/1e3, 100*perSecond/rate)
	}
	return table.Flush()
}

// drain queues about that many bytes in an outage, and returns the bytes a second
// from the first request after it to the last answer.
func drain(link *testkit.Link, bytes int64) (float64, error) {
	var up atomic.Bool
	var firstRequest, arrived atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		firstRequest.CompareAndSwap(0, time.Now().UnixNano())
		if link.Transfer(r.Context(), int(size)) == nil {
			arrived.Add(size)
		}
	}))
	defer server.Close()
	// The queue is enlarged to hold the backlog. All that bears on the pace is default.
	exp, err := otlp.NewTraceExporter(ctx, otlp.WithEndpoint(server.URL), otlp.WithQueueBytes(1<<30))
	if err != nil {
		return 0, err
	}
	const spanBytes = 400
	batch := spans(512)
	for queued := int64(0); queued < bytes; queued += int64(len(batch)) * spanBytes {
		if err := exp.ExportSpans(ctx, batch[:min(int64(len(batch)), bytes/spanBytes+1)]); err != nil {
			return 0, err
		}
	}
	up.Store(true)
	if err := exp.Shutdown(ctx); err != nil {
		return 0, err
	}
	return float64(arrived.Load()) / time.Since(time.Unix(0, firstRequest.Load())).Seconds(), nil
}
