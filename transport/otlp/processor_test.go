package otlp_test

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// An app is a program whose exporter's spans travel through that exporter.
type app struct {
	*rig
	exp      *otlp.TraceExporter
	provider *sdktrace.TracerProvider
}

type processorOf func(*otlp.TraceExporter) sdktrace.SpanProcessor

func ours(opts ...sdktrace.BatchSpanProcessorOption) processorOf {
	return func(exp *otlp.TraceExporter) sdktrace.SpanProcessor { return otlp.NewSpanProcessor(exp, opts...) }
}

func batcher(opts ...sdktrace.BatchSpanProcessorOption) processorOf {
	return func(exp *otlp.TraceExporter) sdktrace.SpanProcessor {
		return sdktrace.NewBatchSpanProcessor(exp, opts...)
	}
}

func syncer(exp *otlp.TraceExporter) sdktrace.SpanProcessor {
	return sdktrace.NewSimpleSpanProcessor(exp)
}

func newApp(r *rig, opts ...sdktrace.TracerProviderOption) *app {
	a := &app{rig: r, provider: sdktrace.NewTracerProvider(opts...)}
	r.Cleanup(func() { _ = a.provider.Shutdown(context.Background()) })
	return a
}

func (a *app) install(processor processorOf, opts ...otlp.Option) *app {
	var err error
	a.exp, err = otlp.NewTraceExporter(a.Context(), append(append(a.wire.options(a.T, a.collector), otlp.WithTracerProvider(a.provider)), opts...)...)
	check.NoError(a, err)
	a.exporter = a.exp
	a.provider.RegisterSpanProcessor(processor(a.exp))
	return a
}

func (a *app) emit(spans int) {
	tracer := a.provider.Tracer("app")
	for range spans {
		_, span := tracer.Start(context.Background(), "work", trace.WithAttributes(itemAttributes(a.nextID, a.padding)...))
		span.End()
		a.nextID++
	}
}

func (a *app) load(perSecond int, d time.Duration) {
	for range d / (10 * time.Millisecond) {
		a.emit(perSecond / 100)
		time.Sleep(10 * time.Millisecond)
	}
}

func (a *app) lost() int { return a.nextID - len(accepted(a.collector)) }

func TestNoSpanIsLostToAFault(t *testing.T) {
	check.SkipIfShort(t)
	for _, tc := range []struct {
		name      string
		fault     otlptest.Reply
		lasts     time.Duration
		perSecond int
	}{
		{"503", unavailable, 15 * time.Second, 2000},
		{"429", otlptest.Throttle(30 * time.Second), 30 * time.Second, 2000},
		{"no answer", otlptest.Hang(), 15 * time.Second, 2000},
		{"200 ms away", otlptest.Accept().After(200 * time.Millisecond), 5 * time.Second, 10_000},
	} {
		for name, processor := range map[string]processorOf{"NewSpanProcessor": ours(), "WithBatcher": batcher()} {
			t.Run(tc.name+"/"+name, func(t *testing.T) {
				inBubble(t, traces, protobufWire, func(r *rig) {
					a := newApp(r).install(processor)
					a.padding = strings.Repeat("x", 300)
					a.load(2000, 2*time.Second)
					r.collector.Always(tc.fault)
					a.load(tc.perSecond, tc.lasts)
					r.collector.Always(otlptest.Accept())
					a.load(2000, 5*time.Second)
					r.wantElapsed(tc.lasts + 7*time.Second) // the application never waited
					check.NoError(r, a.provider.Shutdown(r.deadlineIn(30*time.Second)))

					r.wantAllArrived()
					if tc.name == "429" {
						early := 0
						for _, at := range r.requestTimes() {
							if at >= 2*time.Second && at < 32*time.Second {
								early++
							}
						}
						check.Equal(r, "requests while throttled, the first included", early, 1)
					}
				})
			})
		}
	}
}

func TestMemoryLevelsOffWhenTheCollectorIsGoneForGood(t *testing.T) {
	check.SkipIfShort(t)
	const limit = 8 << 20
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.collector.Stop()
		a := newApp(r).install(ours(), otlp.WithQueueBytes(limit), otlp.WithoutSuccessSpans())
		var ended counter
		a.provider.RegisterSpanProcessor(&ended)
		padding := noise(2000 * 1000)
		before := testkit.LiveHeap()
		for range 3 {
			for i := range 10_000 { // 20 MB
				a.padding = padding[i%1000*2000:][:2000]
				a.emit(1)
				time.Sleep(time.Millisecond)
			}
			if grown := testkit.LiveHeap() - before; grown < limit*3/4 || grown > limit*3/2 {
				r.Errorf("the heap has grown by %d bytes", grown)
			}
			r.sleep(0)
			stats := a.Stats()
			check.Equal(r, "the counts", stats.Dropped+stats.Queued, ended.n.Load())
		}
		runtime.KeepAlive(padding)
		r.wantElapsed(30 * time.Second)
	})
}

// counter counts the spans that end, after it has waited for hold if it is set.
type counter struct {
	sdktrace.SpanProcessor
	n    atomic.Int64
	hold chan struct{}
}

func (c *counter) OnStart(context.Context, sdktrace.ReadWriteSpan) {}
func (c *counter) Shutdown(context.Context) error                  { return nil }
func (c *counter) OnEnd(sdktrace.ReadOnlySpan) {
	if c.hold != nil {
		<-c.hold
	}
	c.n.Add(1)
}

func TestOnlyOurProcessorsFlushWaitsForTheBacklog(t *testing.T) {
	for wantLost, processor := range []processorOf{ours(), batcher()} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			a := newApp(r).install(processor)
			r.collector.Script(unavailable, unavailable)
			a.emit(1)
			check.NoError(r, a.provider.ForceFlush(r.Context()))
			check.Equal(r, "spans not yet there", a.lost(), wantLost)
		})
	}
}

// slowSpan holds up whoever encodes it.
type slowSpan struct {
	sdktrace.ReadOnlySpan
	release chan struct{}
}

func (s slowSpan) Name() string {
	<-s.release
	return "slow"
}

func (slowSpan) SpanContext() trace.SpanContext {
	return trace.SpanContext{}.WithTraceFlags(trace.FlagsSampled)
}

func TestSpansThatTheProcessorDropsAreCounted(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		var processor sdktrace.SpanProcessor
		release := make(chan struct{})
		a := newApp(r).install(func(exp *otlp.TraceExporter) sdktrace.SpanProcessor {
			processor = otlp.NewSpanProcessor(exp, sdktrace.WithMaxQueueSize(9), sdktrace.WithMaxExportBatchSize(1))
			return processor
		}, otlp.WithTracerProvider(r.recording.TracerProvider), stallFirstBatch(release))
		a.emit(1)
		r.sleep(0)

		// Exporters' spans take none of the room, and do not wait behind the others.
		_, own := a.provider.Tracer(telemetry.ScopeName).Start(r.Context(), "own", trace.WithAttributes(telemetry.ComponentKey.String("exporter")))
		own.End()
		r.sleep(0)
		a.emit(30)
		r.wantStats(otlp.Stats{Delivered: 1, Queued: 10, Dropped: 21})
		r.sleep(time.Second)
		r.wantReports("the span processor's queue is full", 1)
		close(release)
		check.NoError(r, a.provider.Shutdown(r.Context()))
		r.wantStats(otlp.Stats{Delivered: 11, Dropped: 21})
		r.wantReports("21 spans dropped", 1)

		processor.OnEnd(slowSpan{spansOf([]int{-1}, "")[0], release})
		check.Equal(r, "dropped, with one that came too late", a.Stats().Dropped, 22)
		r.sleep(time.Second)
		check.Equal(r, "causes", len(a.Status().Losses.ByReason), 2)
	})
}

func TestProcessorShutdownWithAnExpiredContextCountsEverySpan(t *testing.T) {
	for _, opt := range []otlp.Option{quickly, otlp.WithoutQueue()} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			r.collector.Always(otlptest.Hang())
			r.start(opt)
			processor := otlp.NewSpanProcessor(r.exporter.(*otlp.TraceExporter))
			a := newApp(r, sdktrace.WithSpanProcessor(processor))
			a.emit(2000)
			check.ErrorHas(r, processor.Shutdown(expired()), "2000 spans dropped")
			r.wantStats(otlp.Stats{Dropped: 2000})
			r.wantElapsed(0)
		})
	}
}

func TestWithoutAQueueTheProcessorFlushesWhileItMakesProgress(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.collector.Always(otlptest.Accept().After(time.Second))
		a := newApp(r).install(ours(), otlp.WithoutQueue())
		a.emit(5000)
		check.NoError(r, a.provider.Shutdown(context.Background()))
		r.wantAllArrived()
	})
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.collector.Always(otlptest.Hang())
		a := newApp(r).install(ours(), otlp.WithoutQueue())
		a.emit(5000)
		check.ErrorIs(r, a.provider.ForceFlush(context.Background()), otlp.ErrQueued)
		r.wantGaveUpAfter(10 * time.Second) // when the request times out too, so that either may come first
	})
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.collector.Script(otlptest.Throttle(7 * time.Second))
		a := newApp(r).install(ours(), otlp.WithoutQueue())
		a.emit(10)
		check.NoError(r, a.provider.Shutdown(r.deadlineIn(30*time.Second)))
		r.wantAllArrived()
	})
}

func TestConcurrentUseKeepsTheCounts(t *testing.T) {
	collector := startCollector(t)
	var requests atomic.Int64
	collector.Decide(func(otlptest.Request) otlptest.Reply {
		return []otlptest.Reply{{}, {}, {}, unavailable, otlptest.Reset(), otlptest.Partial(1, "")}[requests.Add(1)%6]
	})
	exp := openAt(t, collector.URL(), otlp.WithSpool(t.TempDir()))
	var wg sync.WaitGroup
	for worker := range 8 {
		wg.Go(func() {
			for i := range 25 {
				id := (worker*25 + i) * 2
				_ = exp.send(t.Context(), upTo(id, id+2), "") // a partial success is an error
				if _ = exp.Status(); i%10 == 0 {
					_ = exp.ForceFlush(t.Context())
				}
			}
		})
	}
	wg.Wait()
	_ = exp.ForceFlush(t.Context())
	_ = exp.Shutdown(t.Context())
	stats := exp.Stats()
	check.Equal(t, "the counts", []int64{stats.Delivered + stats.Rejected + stats.Queued, stats.Dropped}, []int64{400, 0})
}
