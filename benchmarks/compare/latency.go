package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/benchmarks/internal/load"
	"github.com/holdfast/holdfast/transport/otlp"
)

const latencyTitle = "Time in End and Emit, by the wall clock: median and 99.9th percentile"

// A setup is a program's exporters, which may keep a spool in dir.
type setup struct {
	name   string
	traces func(addr, dir string) (sdktrace.SpanExporter, error)
	logs   func(addr, dir string) (sdklog.Exporter, error)
	// unfinished adds the processor of unfinished spans.
	unfinished bool
}

var (
	officialSetup = setup{
		name:   "official",
		traces: func(addr, _ string) (sdktrace.SpanExporter, error) { return officialTraces()(addr) },
		logs: func(addr, _ string) (sdklog.Exporter, error) {
			return otlploghttp.New(ctx, otlploghttp.WithEndpoint(addr), otlploghttp.WithInsecure())
		},
	}
	holdfastSetup = setup{
		name:   "holdfast",
		traces: func(addr, _ string) (sdktrace.SpanExporter, error) { return holdfastTraces()(addr) },
		logs:   func(addr, _ string) (sdklog.Exporter, error) { return otlp.NewLogExporter(ctx, ours(addr)...) },
	}
	spoolSetup = setup{
		name: "holdfast with a spool",
		traces: func(addr, dir string) (sdktrace.SpanExporter, error) {
			return holdfastTraces(otlp.WithSpool(dir))(addr)
		},
		logs: func(addr, dir string) (sdklog.Exporter, error) {
			return otlp.NewLogExporter(ctx, ours(addr, otlp.WithSpool(dir))...)
		},
		unfinished: true,
	}
)

// A pacing is a rate of calls, which goroutines share.
type pacing struct {
	perSecond, goroutines int
	lasts                 time.Duration
}

func compareLatencies(out io.Writer, d time.Duration) error {
	client, err := startRemote()
	if err != nil {
		return err
	}
	var addr string
	if err := client.Call("Remote.Listen", overHTTP, &addr); err != nil {
		return err
	}
	table := newTable(out, latencyTitle)
	// The slow rate needs longer for 1,000 calls.
	for _, p := range []pacing{{100, 1, 2 * d}, {100_000, 1, d / 5}, {100_000, 8, d / 5}} {
		for _, s := range []setup{officialSetup, holdfastSetup, spoolSetup} {
			ends, emits, err := s.timeCalls(addr, p)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			fmt.Fprintf(table, "  %d/s from %d\t%s\tEnd\t%s\tEmit\t%s\n", p.perSecond, p.goroutines, s.name, percentiles(ends), percentiles(emits))
		}
	}
	return table.Flush()
}

// timeCalls returns the times of each End and each Emit, which take turns.
func (s setup) timeCalls(addr string, p pacing) (ends, emits []time.Duration, err error) {
	dir, err := os.MkdirTemp("", "holdfast-compare-")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(dir)
	spans, err := s.traces(addr, dir)
	if err != nil {
		return nil, nil, err
	}
	records, err := s.logs(addr, dir)
	if err != nil {
		return nil, nil, err
	}
	tracers := sdktrace.NewTracerProvider(processorFor(spans))
	if s.unfinished {
		tracers.RegisterSpanProcessor(otlp.NewUnfinishedSpanProcessor(spans))
	}
	loggers := sdklog.NewLoggerProvider(sdklog.WithProcessor(otlp.NewLogProcessor(records)))
	tracer, logger := tracers.Tracer("shop"), loggers.Logger("shop")

	calls := max(int(p.lasts.Seconds()*float64(p.perSecond)), 1)
	ends, emits = make([]time.Duration, calls), make([]time.Duration, calls)
	var callers sync.WaitGroup
	began := time.Now()
	for first := range p.goroutines {
		callers.Go(func() {
			for n := first; n < calls; n += p.goroutines {
				time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / time.Duration(p.perSecond))))
				span, record, start := load.Start(tracer, n), load.Record(n), time.Now()
				span.End()
				ends[n] = time.Since(start)
				logger.Emit(ctx, record)
				emits[n] = time.Since(start) - ends[n]
			}
		})
	}
	callers.Wait()
	return ends, emits, errors.Join(tracers.Shutdown(ctx), loggers.Shutdown(ctx))
}

func percentiles(times []time.Duration) string {
	slices.Sort(times)
	at := func(perMille int) string { return duration(float64(times[(len(times)-1)*perMille/1000])) }
	return at(500) + "\t" + at(999)
}
