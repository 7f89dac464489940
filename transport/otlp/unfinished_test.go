package otlp_test

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
)

func TestAnUnfinishedSpanIsAtMostASecondOld(t *testing.T) {
	withService(t, func(s *service) {
		for range 600 { // more than are refreshed at a time
			s.begin("stream")
		}
		span := s.begin("request")
		s.sleep(time.Minute)
		span.SetAttributes(attribute.String("step", "payment"))
		s.sleep(time.Second)
		got := s.ifKilled().spans["open request"]
		check.Equal(s, "ID", trace.SpanID(got.SpanID()), span.SpanContext().SpanID())
		check.Equal(s, "step", got.Attributes().AsRaw()["step"], any("payment"))
		check.Equal(s, "status", got.Status().Code(), ptrace.StatusCodeError)
		if lasted := got.EndTimestamp().AsTime().Sub(s.began); lasted < time.Minute || lasted > time.Minute+time.Second {
			s.Errorf("it lasted %v", lasted)
		}
	})
}

func TestASpanIsNotSentUntilItsSnapshotIsOffTheDisk(t *testing.T) {
	for name, sicken := range map[string]func(*sickDisk){
		"healthy": func(*sickDisk) {},
		"slow":    func(d *sickDisk) { d.writeTime.Store(int64(100 * time.Millisecond)) },
		"full":    func(d *sickDisk) { d.full.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			withService(t, func(s *service) {
				span := s.begin("request")
				s.sleep(time.Second)
				sicken(s.disk)
				span.End()
				for synctest.Wait(); len(s.collector.Requests()) == 0; {
					s.sleep(time.Millisecond)
				}
				check.Equal(s, "both forms", slices.Contains(s.ifKilled().names, "open request"), false)
			}, sdktrace.WithMaxExportBatchSize(1))
		})
	}
}

func TestASlowDiskDoesNotMakeTheQueueOverflow(t *testing.T) {
	for _, writeTime := range []time.Duration{100 * time.Millisecond, 200 * time.Millisecond, time.Minute} {
		t.Run(writeTime.String(), func(t *testing.T) {
			withService(t, func(s *service) {
				for step := range 100 { // 2,000 spans a second fill the queue in 80 ms
					if step == 10 {
						s.disk.writeTime.Store(int64(writeTime))
					}
					var open [20]trace.Span
					for i := range open {
						open[i] = s.begin("request")
					}
					s.sleep(10 * time.Millisecond)
					for _, span := range open {
						span.End()
					}
				}
				_ = s.stop(s.Context()) // which may complain of the disk
				check.Equal(s, "stats", s.spans.Stats(), otlp.Stats{Delivered: 2000})
			}, sdktrace.WithMaxQueueSize(120), sdktrace.WithMaxExportBatchSize(40))
		})
	}
}

func TestTheQueueStaysBoundedWhileItWaitsForTheDisk(t *testing.T) {
	check.SkipIfShort(t)
	withService(t, func(s *service) {
		span := s.begin("request")
		s.sleep(time.Second)
		s.disk.writeTime.Store(int64(time.Minute))
		span.End()
		for n := 1; n < 36_000; n++ {
			if s.begin("query").End(); n == 511 {
				synctest.Wait() // for the first batch to stall
			}
		}
		s.sleep(time.Second)
		check.Equal(s, "dropped", s.spans.Stats().Dropped, 36_000-512-2048-32<<10)
	}, sdktrace.WithMaxQueueSize(2048))
}

// The race detector finds it if the SDK lets a span change what it has handed out.
func TestASpanMayChangeWhileItsSnapshotIsTaken(t *testing.T) {
	withService(t, func(s *service) {
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for range 25 {
					span := s.begin("request")
					callers.Go(func() { s.log(log.SeverityInfo, "which has snapshots taken") })
					for n := range 200 { // past the limits, where the SDK overwrites
						span.SetAttributes(attribute.Int("step", n))
						span.AddEvent("step")
					}
					span.End()
				}
			})
		}
		callers.Wait()
		s.sleep(10 * time.Millisecond)
		got := s.ifKilled()
		check.Equal(s, "ended and open spans", [2]int64{got.crash.Spans, got.crash.UnfinishedSpans}, [2]int64{100, 0})
	})
}

func TestLeakedSpansTakeBoundedMemoryAndLeaveRoomForNewOnes(t *testing.T) {
	check.SkipIfShort(t)
	withService(t, func(s *service) {
		heap := func() int64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		before := heap()
		for n := range 100_000 {
			s.begin("leak").SetAttributes(attribute.String("path", fmt.Sprint("/orders/", n)))
			if n%1000 == 0 {
				s.sleep(10 * time.Millisecond)
			}
		}
		s.begin("request")
		s.sleep(time.Second)
		grown := heap() - before
		if s.Logf("the heap grew by %d KiB", grown>>10); grown > 20<<20 {
			s.Error("that is too much")
		}
		check.Equal(s, "untracked", s.spans.Status().UntrackedSpans, 90_001)
		s.wantReports("spans are open", 1)
		got := s.ifKilled()
		check.Equal(s, "unfinished", got.crash.UnfinishedSpans, 10_000)
		check.Equal(s, "the latest is among them", slices.Contains(got.names, "open request"), true)
	})
}

// A dropper is a wrapper that passes no span on.
type dropper struct{ sdktrace.SpanProcessor }

func (dropper) OnEnd(sdktrace.ReadOnlySpan) {}

func TestOnlySpansThatAreStillOpenAreSentAtShutdown(t *testing.T) {
	for _, unfinishedFirst := range []bool{false, true} {
		inBubble(t, traces, protobufWire, func(r *rig) {
			r.start()
			exp := r.exporter.(*otlp.TraceExporter)
			both := []sdktrace.TracerProviderOption{
				sdktrace.WithSpanProcessor(dropper{otlp.NewSpanProcessor(exp)}), sdktrace.WithSpanProcessor(otlp.NewUnfinishedSpanProcessor(exp)),
			}
			if unfinishedFirst {
				slices.Reverse(both)
			}
			provider := sdktrace.NewTracerProvider(both...)
			_, ended := provider.Tracer("shop").Start(r.Context(), "dropped")
			ended.End()
			_, open := provider.Tracer("shop").Start(r.Context(), "stream")
			open.SetStatus(codes.Ok, "")
			r.sleep(time.Second)
			check.NoError(r, provider.Shutdown(r.Context()))
			got := arrivedAt(r.collector)
			check.Equal(r, "arrived", got.names, []string{"open stream"})
			check.Equal(r, "status", got.spans["open stream"].Status().Code(), ptrace.StatusCodeOk)
			check.Equal(r, "end", got.spans["open stream"].EndTimestamp().AsTime().Sub(r.began), time.Second)
		})
	}
}

func TestTheUnfinishedProcessorAloneIsReported(t *testing.T) {
	reports := listen(t)
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(otlp.NewUnfinishedSpanProcessor(nil))).Tracer("shop")
	for range 2 {
		_, span := tracer.Start(t.Context(), "request")
		span.End()
	}
	check.Equal(t, "reports", len(reports.with("does nothing")), 1)
}
