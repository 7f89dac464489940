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
		return comparison{"growth: " + name, []candidate{{fmt.Sprint(n, " ", unit), run(n)}, {fmt.Sprint(10*n, " ", unit), run(10 * n)}}}
	}
	return []comparison{
		tenfold("export one batch", 512, "spans", func(n int) func(*testing.B) { return exportSpans(n, httpSink, holdfastTraces()) }),
		tenfold("queue and drain a backlog", 200, "batches of 32 spans", func(n int) func(*testing.B) { return backlog(n, false) }),
		tenfold("spool, restart and drain", 200, "batches of 32 spans", func(n int) func(*testing.B) { return backlog(n, true) }),
	}
}

func backlog(batches int, spooled bool) func(*testing.B) {
	return func(b *testing.B) {
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
		s, batch, transport := httpSink(b), spans(32), new(http.Transport)
		defer transport.CloseIdleConnections()
		var down atomic.Bool
		opts := ours(s.addr, otlp.WithPolicy(resilience.Forever().Base(time.Minute)), otlp.WithHTTPClient(&http.Client{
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
		var held int64
		for b.Loop() {
			b.StopTimer()
			before := testkit.LiveHeap()
			b.StartTimer()
			down.Store(true)
			exp, err := otlp.NewTraceExporter(ctx, opts...)
			must(b, err)
			for range batches {
				must(b, exp.ExportSpans(ctx, batch))
			}
			b.StopTimer()
			held = testkit.LiveHeap() - before
			b.StartTimer()
			if spooled {
				must(b, exp.Shutdown(ctx))
				down.Store(false)
				exp, err = otlp.NewTraceExporter(ctx, opts...)
				must(b, err)
			}
			down.Store(false)
			must(b, exp.ForceFlush(ctx))
			must(b, exp.Shutdown(ctx))
			if want := (otlp.Stats{Delivered: int64(batches * len(batch))}); exp.Stats() != want {
				b.Fatalf("got %+v, want %+v", exp.Stats(), want)
			}
		}
		b.ReportMetric(float64(held), "held-B")
	}
}
