package main

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/transport/otlp"
)

func growthComparisons() []comparison {
	tenfold := func(name string, n int, unit string, run func(n int) func(*testing.B)) comparison {
		return comparison{"Growth: " + name, schedule{7, usual.turn}, timesLonger, []candidate{{fmt.Sprint(n, " ", unit), run(n)}, {fmt.Sprint(10*n, " ", unit), run(10 * n)}}}
	}
	return []comparison{
		tenfold("export one batch", 512, "spans", func(n int) func(*testing.B) { return exportSpans(n, overHTTP, holdfastTraces()) }),
		tenfold("queue and drain a backlog", 200, "batches of 32 spans", func(n int) func(*testing.B) { return backlog(n, false) }),
		tenfold("spool, restart and drain", 200, "batches of 32 spans", func(n int) func(*testing.B) { return backlog(n, true) }),
	}
}

func backlog(batches int, spooled bool) func(*testing.B) {
	return func(b *testing.B) {
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
		batch, transport := spans(32), new(http.Transport)
		defer transport.CloseIdleConnections()
		var down atomic.Bool
		opts := ours(sinkAddr(b, overHTTP), otlp.WithPolicy(resilience.Forever().Base(time.Minute)), otlp.WithHTTPClient(&http.Client{
			Transport: testkit.RoundTripper(func(r *http.Request) (*http.Response, error) {
				if down.Load() {
					return nil, errRefused
				}
				return transport.RoundTrip(r)
			}),
		}))
		if spooled {
			opts = append(opts, otlp.WithSpool(b.TempDir()))
		}
		var exp *otlp.TraceExporter
		open := func() {
			var err error
			exp, err = otlp.NewTraceExporter(ctx, opts...)
			must(b, err)
		}
		var held int64
		var used time.Duration // without the collections that find what is held
		for b.Loop() {
			before := testkit.LiveHeap()
			used += cpuOf(b, func() {
				down.Store(true)
				open()
				for range batches {
					must(b, exp.ExportSpans(ctx, batch))
				}
			})
			held = testkit.LiveHeap() - before
			used += cpuOf(b, func() {
				if spooled {
					must(b, exp.Shutdown(ctx))
					down.Store(false)
					open()
				}
				down.Store(false)
				must(b, exp.ForceFlush(ctx))
				must(b, exp.Shutdown(ctx))
			})
			if want := (otlp.Stats{Delivered: int64(batches * len(batch))}); exp.Stats() != want {
				b.Fatalf("got %+v, want %+v", exp.Stats(), want)
			}
		}
		reportCPU(b, used)
		b.ReportMetric(float64(held), "held-B")
	}
}
