package otlp_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// The tests in this file hold for the span processor and the log processor alike.

type flushStopper interface {
	ForceFlush(context.Context) error
	Shutdown(context.Context) error
}

// A program has a provider, with holdfast's processor and the rig's exporter.
type program struct {
	*rig
	provider, processor flushStopper
	emitOne             func(id int)
	// kind is the signal's word in metrics, and variables its variables' prefix.
	kind, variables string
}

// batching is given to a processor as the SDK's options, unless it is zero.
type batching struct {
	queue, batch int
	delay        time.Duration
}

func withEitherProcessor(t *testing.T, test func(*program)) {
	for _, p := range []struct {
		signal          signal
		kind, variables string
	}{{traces, "span", "OTEL_BSP_"}, {logs, "log", "OTEL_BLRP_"}} {
		t.Run(p.kind, func(t *testing.T) {
			inBubble(t, p.signal, protobufWire, func(r *rig) { test(&program{rig: r, kind: p.kind, variables: p.variables}) })
		})
	}
}

func (p *program) run(l batching, opts ...otlp.Option) {
	p.start(opts...)
	switch exp := p.exporter.(type) {
	case *otlp.TraceExporter:
		var batchOpts []sdktrace.BatchSpanProcessorOption
		if l != (batching{}) {
			batchOpts = append(batchOpts, sdktrace.WithMaxQueueSize(l.queue), sdktrace.WithMaxExportBatchSize(l.batch), sdktrace.WithBatchTimeout(l.delay))
		}
		processor := otlp.NewSpanProcessor(exp, batchOpts...)
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(processor))
		tracer := provider.Tracer("app")
		p.provider, p.processor, p.emitOne = provider, processor, func(id int) {
			_, span := tracer.Start(context.Background(), "work", trace.WithAttributes(itemAttributes(id, "")...))
			span.End()
		}
	case *otlp.LogExporter:
		processor := otlp.NewLogProcessor(exp, sdklog.WithMaxQueueSize(l.queue), sdklog.WithExportMaxBatchSize(l.batch),
			sdklog.WithExportInterval(l.delay), sdklog.WithExportTimeout(time.Nanosecond))
		provider := sdklog.NewLoggerProvider(sdklog.WithProcessor(processor))
		logger := provider.Logger("app")
		p.provider, p.processor, p.emitOne = provider, processor, func(id int) {
			var record log.Record
			record.SetBody(attribute.MapValue(itemAttributes(id, "")...))
			logger.Emit(context.Background(), record)
		}
	}
	processor := p.processor
	p.Cleanup(func() { _ = processor.Shutdown(expired()) })
}

func (p *program) emit(items int) {
	for range items {
		p.emitOne(p.nextID)
		p.nextID++
	}
}

func (p *program) processorMetric(name string, labels ...attribute.KeyValue) int64 {
	labels = append(labels, semconv.OTelComponentTypeKey.String("batching_"+p.kind+"_processor"))
	return p.recording.Metric(p, "otel.sdk.processor."+p.kind+"."+name, labels...)
}

func TestAnItemThatComesDuringShutdownIsCounted(t *testing.T) {
	withEitherProcessor(t, func(p *program) {
		p.collector.Always(otlptest.Accept().After(time.Second))
		p.run(batching{})
		p.emit(5)
		time.AfterFunc(time.Second/2, func() { p.emit(3) })
		err := p.processor.Shutdown(p.Context())
		check.ErrorIs(p, err, otlp.ErrDropped, otlp.ErrShutdown)
		p.wantStats(otlp.Stats{Delivered: 5, Dropped: 3})
		check.Equal(p, "too late", p.processorMetric("processed", semconv.ErrorTypeKey.String("already_shutdown")), 3)
	})
}

func TestItemsThatRaceWithShutdownAreSentOrCounted(t *testing.T) {
	withEitherProcessor(t, func(p *program) {
		const writers, each = 4, 500
		p.run(batching{queue: 100, batch: 10, delay: time.Second})
		var wg sync.WaitGroup
		for writer := range writers {
			wg.Go(func() {
				for i := range each {
					if p.emitOne(writer*each + i); i == each/2 {
						wg.Go(func() { _ = p.processor.Shutdown(p.Context()) }) // its error depends on the race
					}
				}
			})
		}
		wg.Wait()
		arrived := int64(len(accepted(p.collector)))
		p.wantStats(otlp.Stats{Delivered: arrived, Dropped: writers*each - arrived})
	})
}

func TestTheExportersLastSpansAreNoLoss(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.collector.Script(unavailable, otlptest.Accept().After(time.Second))
		var processor sdktrace.SpanProcessor
		a := newApp(r).install(func(exp *otlp.TraceExporter) sdktrace.SpanProcessor {
			processor = otlp.NewSpanProcessor(exp)
			return processor
		})
		var ended counter
		a.provider.RegisterSpanProcessor(&ended)
		a.emit(5)
		check.NoError(r, processor.Shutdown(r.Context())) // the provider's would keep the spans from it
		check.Equal(r, "spans: five, two attempts and their call", ended.n.Load(), 8)
		r.wantStats(otlp.Stats{Delivered: 5})
		r.wantReports("dropped", 0)
	})
}

func TestShutdownInAnOutageWithASpoolLosesNothing(t *testing.T) {
	for name, fault := range map[string]otlptest.Reply{"503": unavailable, "429": otlptest.Throttle(time.Minute), "no answer": otlptest.Hang()} {
		t.Run(name, func(t *testing.T) {
			withEitherProcessor(t, func(p *program) {
				spool := otlp.WithSpool(p.TempDir())
				p.collector.Always(fault)
				p.run(batching{}, spool)
				p.emit(1200)
				began := time.Now()
				check.NoError(p, p.provider.Shutdown(p.deadlineIn(30*time.Second)))
				check.Equal(p, "it kept to its patience", time.Since(began) <= 10*time.Second+2*lastTry, true)
				p.sleep(0)
				stats := p.Stats()
				check.Equal(p, "queued and lost", []int64{stats.Queued, stats.Rejected + stats.Dropped}, []int64{1200, 0})

				p.collector.Always(otlptest.Accept())
				p.run(batching{}, spool)
				check.NoError(p, p.provider.ForceFlush(p.Context()))
				p.wantAllArrived()
			})
		})
	}
}

func TestShutdownInAnOutageCountsWhatTheProcessorHeld(t *testing.T) {
	withEitherProcessor(t, func(p *program) {
		p.collector.Always(unavailable)
		p.run(batching{})
		p.emit(700)
		p.wantStats(otlp.Stats{Queued: 700})
		check.ErrorIs(p, p.provider.ForceFlush(p.Context()), otlp.ErrQueued)
		check.ErrorIs(p, p.provider.Shutdown(p.Context()), otlp.ErrDropped)
		p.wantStats(otlp.Stats{Dropped: 700})
	})
}

func TestAProcessorKeepsUpWithADistantBackend(t *testing.T) {
	withEitherProcessor(t, func(p *program) {
		p.collector.Always(otlptest.Accept().After(200 * time.Millisecond))
		p.run(batching{})
		for range 300 {
			p.emit(50)
			time.Sleep(10 * time.Millisecond)
		}
		p.wantElapsed(3 * time.Second)
		check.NoError(p, p.provider.ForceFlush(p.Context()))
		p.wantAllArrived()
	})
}

func TestAProcessorTakesTheSDKsOptionsAndVariables(t *testing.T) {
	for name, l := range map[string]batching{"variables": {}, "options override them": {queue: 50, batch: 4, delay: 3 * time.Second}} {
		t.Run(name, func(t *testing.T) {
			withEitherProcessor(t, func(p *program) {
				p.Setenv(p.variables+"MAX_QUEUE_SIZE", " 40 ")
				p.Setenv(p.variables+"MAX_EXPORT_BATCH_SIZE", "7")
				p.Setenv(p.variables+"SCHEDULE_DELAY", "250")
				want := l
				if l == (batching{}) {
					want = batching{queue: 40, batch: 7, delay: 250 * time.Millisecond}
				}
				p.run(l)
				p.emit(want.batch + 1)
				p.sleep(time.Minute)
				check.Equal(p, "request times", p.requestTimes(), []time.Duration{0, want.delay})
				check.Equal(p, "the first batch", idsIn(p.collector.Requests()[0]), upTo(0, want.batch))
				check.Equal(p, "capacity", p.processorMetric("queue.capacity"), int64(want.queue))
				p.wantReports("", 0)
			})
		})
	}
}

func TestABadBatchVariableIsReportedAndIgnored(t *testing.T) {
	withEitherProcessor(t, func(p *program) {
		p.Setenv(p.variables+"MAX_QUEUE_SIZE", "-1")
		p.Setenv(p.variables+"MAX_EXPORT_BATCH_SIZE", "many")
		p.Setenv(p.variables+"SCHEDULE_DELAY", "99999999999999999")
		p.run(batching{})
		p.emit(513)
		p.sleep(time.Minute)
		p.wantReports(p.variables, 3)
		check.Equal(p, "request times", p.requestTimes(), []time.Duration{0, map[string]time.Duration{"span": 5 * time.Second, "log": time.Second}[p.kind]})
		check.Equal(p, "capacity", p.processorMetric("queue.capacity"), 16384)
	})
}

func TestALogOptionThatCannotBeReadIsReported(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		r.start()
		wrapped := struct{ sdklog.BatchProcessorOption }{sdklog.WithMaxQueueSize(1)}
		check.NoError(r, otlp.NewLogProcessor(r.exporter.(*otlp.LogExporter), sdklog.WithMaxQueueSize(5), wrapped).Shutdown(r.Context()))
		r.wantReports("option 2 of NewLogProcessor is ignored", 1)
	})
}

func TestAProcessorsMetricsShowItsQueueAndItsDrops(t *testing.T) {
	withEitherProcessor(t, func(p *program) {
		// Without a queue behind it, a slow answer holds the processor up.
		p.collector.Script(otlptest.Accept().After(time.Second))
		p.run(batching{queue: 20, batch: 5, delay: time.Second}, otlp.WithoutQueue())
		p.emit(8)
		p.sleep(0)
		check.Equal(p, "size", p.processorMetric("queue.size"), 3)
		p.emit(22)
		p.wantStats(otlp.Stats{Queued: 25, Dropped: 5})
		check.Equal(p, "size when full", p.processorMetric("queue.size"), 20)
		p.sleep(500 * time.Millisecond)
		p.wantReports("processor's queue is full", 1)

		check.NoError(p, p.provider.Shutdown(p.Context()))
		p.wantStats(otlp.Stats{Delivered: 25, Dropped: 5})
		check.Equal(p, "processed", p.processorMetric("processed"), 30)
		check.Equal(p, "dropped", p.processorMetric("processed", semconv.ErrorTypeKey.String("queue_full")), 5)
		check.Equal(p, "capacity after Shutdown", p.processorMetric("queue.capacity"), 0)
	})
}

func TestABatchThatIsDueFillsWhileItWaitsItsTurn(t *testing.T) {
	withEitherProcessor(t, func(p *program) {
		p.collector.Always(otlptest.Accept().After(time.Second))
		p.run(batching{queue: 100, batch: 50, delay: time.Millisecond}, otlp.WithoutQueue())
		for range 10 {
			p.emit(1)
			p.sleep(10 * time.Millisecond)
		}
		p.sleep(time.Minute)
		p.wantRequestsAt(1, 1001)
		p.wantAllArrived()
	})
}

func TestAProcessorThatOutlivesItsExporterSaysSoOnce(t *testing.T) {
	withEitherProcessor(t, func(p *program) {
		p.run(batching{})
		check.NoError(p, p.Shutdown(p.Context()))
		p.emit(2000)
		p.sleep(time.Minute)
		p.wantStats(otlp.Stats{Dropped: 2000})
		p.wantReports("exporter is shut down", 1)
	})
}

func TestShutdownDoesNotWaitForABatchThatIsStuck(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		release := make(chan struct{})
		r.start(stallFirstBatch(release))
		processor := otlp.NewSpanProcessor(r.exporter.(*otlp.TraceExporter))
		newApp(r, sdktrace.WithSpanProcessor(processor)).emit(1)
		check.ErrorHas(r, processor.Shutdown(r.deadlineIn(time.Second)), "1 spans still queued in the span processor")
		r.wantElapsed(1900 * time.Millisecond)
		close(release)
		r.wantStats(otlp.Stats{Dropped: 1})
	})
}

func TestASpanThatCannotBeReadHoldsUpOnlyItsOwnEnd(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		p, release := &program{rig: r}, make(chan struct{})
		p.run(batching{})
		go p.processor.(sdktrace.SpanProcessor).OnEnd(slowSpan{spansOf([]int{-1}, "")[0], release})
		r.sleep(0)
		p.emit(3)
		check.NoError(r, p.processor.Shutdown(r.Context()))
		r.wantElapsed(0)
		close(release)
		r.wantStats(otlp.Stats{Delivered: 3, Dropped: 1})
	})
}

// rewriter is a processor that changes each record's last attribute.
type rewriter struct{ sdklog.Processor }

func (rewriter) OnEmit(_ context.Context, r *sdklog.Record) error {
	r.AddAttributes(attribute.String("g", "changed"))
	return nil
}

func TestTheLogProcessorKeepsARecordAsItWas(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		r.start()
		processor := otlp.NewLogProcessor(r.exporter.(*otlp.LogExporter))
		var record log.Record
		for key := range strings.SplitSeq("abcdefg", "") { // more than a record holds inline
			record.AddAttributes(attribute.String(key, "original"))
		}
		sdklog.NewLoggerProvider(sdklog.WithProcessor(processor), sdklog.WithProcessor(rewriter{})).Logger("app").Emit(r.Context(), record)
		check.NoError(r, processor.Shutdown(r.Context()))
		sent := r.collector.Requests()[0].Logs.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().At(0)
		check.Equal(r, "the last attribute", sent.Attributes().AsRaw()["g"], any("original"))
	})
}

func TestAnErrorHandlerMayLogThroughTheProcessor(t *testing.T) {
	inBubble(t, logs, protobufWire, func(r *rig) {
		p := &program{rig: r}
		r.collector.Script(otlptest.Partial(1, "bad"))
		p.run(batching{})
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
			if errors.Is(err, otlp.ErrRejected) {
				p.emitOne(-1)
			}
		}))
		p.emit(2)
		r.sleep(time.Hour)
		r.wantStats(otlp.Stats{Delivered: 2, Rejected: 1})
	})
}
