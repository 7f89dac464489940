package otlp_test

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

var measure = flag.Bool("measure", false, "run TestMeasureBacklogs")

// serverSpans returns spans like a server's: ten attributes, random ids, uneven
// times and, for nine in ten, a parent.
func serverSpans(n int) []sdktrace.ReadOnlySpan {
	random, start := rand.New(rand.NewPCG(1, 1)), time.Now()
	stubs := make(tracetest.SpanStubs, n)
	for i := range stubs {
		var id trace.SpanContextConfig
		for _, word := range [][]byte{id.TraceID[:8], id.TraceID[8:], id.SpanID[:]} {
			binary.BigEndian.PutUint64(word, random.Uint64())
		}
		order := strconv.Itoa(i * 7919 % 1_000_003)
		start = start.Add(time.Duration(random.IntN(1e6)))
		stubs[i] = tracetest.SpanStub{
			Name: "GET /api/orders/{id}", SpanKind: trace.SpanKindServer, SpanContext: trace.NewSpanContext(id),
			StartTime: start, EndTime: start.Add(time.Duration(random.IntN(5e7))),
			Resource: resource.Default(), InstrumentationScope: instrumentation.Scope{Name: "shop"},
			Attributes: []attribute.KeyValue{
				attribute.String("http.request.method", "GET"),
				attribute.String("http.route", "/api/orders/{id}"),
				attribute.Int("http.response.status_code", 200),
				attribute.String("url.path", "/api/orders/"+order),
				attribute.String("server.address", "shop.example.com"),
				attribute.Int("client.port", 32768+i*31%28000),
				attribute.String("user_agent.original", "storefront/4.2 (linux; amd64)"),
				attribute.String("order.id", order),
				attribute.Float64("order.total", float64(i%5000)/4),
				attribute.Bool("cache.hit", i%3 == 0),
			},
		}
		if i%10 != 9 {
			binary.BigEndian.PutUint64(id.SpanID[:], random.Uint64())
			stubs[i].Parent = trace.NewSpanContext(id)
		}
	}
	return stubs.Snapshots()
}

// An outage is an exporter whose collector has asked for a long pause.
type outage struct {
	*otlp.TraceExporter
	t          *testing.T
	heapBefore int64
}

func startOutage(t *testing.T, opts ...otlp.Option) *outage {
	o := &outage{t: t, heapBefore: testkit.LiveHeap()}
	o.open(opts...)
	return o
}

func (o *outage) open(opts ...otlp.Option) {
	exp, err := otlp.NewTraceExporter(o.t.Context(), append(opts, through(throttles))...)
	check.NoError(o.t, err)
	o.TraceExporter = exp
	o.t.Cleanup(func() { _ = exp.Shutdown(expired()) })
}

// export returns the median time of a call.
func (o *outage) export(batch []sdktrace.ReadOnlySpan, times int) time.Duration {
	took := make([]time.Duration, times)
	for i := range took {
		began := time.Now()
		_ = o.ExportSpans(o.t.Context(), batch) // the callers check Stats
		took[i] = time.Since(began)
	}
	slices.Sort(took)
	return took[times/2]
}

func (o *outage) heap() int64 { return testkit.LiveHeap() - o.heapBefore }

func throttles(*http.Request) (*http.Response, error) {
	return answer(http.StatusTooManyRequests, http.Header{"Retry-After": {"600"}}, nil), nil
}

func TestTheDefaultQueueHoldsFourMinutesOfABusyServer(t *testing.T) {
	check.SkipIfShort(t)
	const batches = 4*60*2000/512 + 1
	batch := serverSpans(512)
	o := startOutage(t)
	o.export(batch, batches)
	check.Equal(t, "stats", o.Stats(), otlp.Stats{Queued: batches * 512})
	if heap := o.heap(); heap > 32<<20 {
		t.Errorf("the heap grew by %d bytes", heap)
	}
}

func TestTheQueuesLimitHoldsForTinyBatches(t *testing.T) {
	check.SkipIfShort(t)
	const limit = 8 << 20
	batch := serverSpans(1)
	o := startOutage(t, otlp.WithQueueBytes(limit))
	o.export(batch, 20_000)
	if heap := o.heap(); heap > limit || heap < limit*2/3 {
		t.Errorf("the heap grew by %d bytes, with %+v", heap, o.Stats())
	}
}

func TestAHealthyExporterCompressesNothing(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.collector.Always(otlptest.Accept().After(500 * time.Millisecond))
		a := newApp(r).install(ours(sdktrace.WithMaxExportBatchSize(10)), otlp.WithMeterProvider(r.recording.MeterProvider))
		a.padding = strings.Repeat("x", 10_000)
		a.emit(10)
		r.sleep(100 * time.Millisecond)
		if size := r.recording.Metric(r, "holdfast.queue.size"); size < 100_000 {
			r.Errorf("the batch in flight takes %d bytes", size)
		}
	})
}

func TestASpanTakesLittleOfTheDisk(t *testing.T) {
	check.SkipIfShort(t)
	for _, tc := range []struct{ spans, batches, bytesPerSpan int }{{512, 40, 100}, {1, check.Scale(0, 8000, 20_000), 800}} {
		dir, batch := t.TempDir(), serverSpans(tc.spans)
		o := startOutage(t, otlp.WithSpool(dir))
		o.export(batch, tc.batches)
		check.Equal(t, "stats", o.Stats(), otlp.Stats{Queued: int64(tc.spans * tc.batches)})
		files := batchFiles(t, dir)
		if space := spaceOf(t, files); len(files) > 20 || space > int64(tc.spans*tc.batches*tc.bytesPerSpan) {
			t.Errorf("%d batches of %d spans take %d files and %d bytes", tc.batches, tc.spans, len(files), space)
		}
		if heap := o.heap(); heap > 4<<20 {
			t.Errorf("the heap grew by %d bytes", heap)
		}
	}
}

func TestABacklogTooLongForMemoryArrivesOnceAndInOrder(t *testing.T) {
	for _, s := range check.Scale(nil, []signal{logs}, []signal{traces, logs}) {
		inBubble(t, s, protobufWire, func(r *rig) {
			dir := r.TempDir()
			opts := []otlp.Option{otlp.WithSpool(dir), otlp.WithConcurrency(1), otlp.WithTracerProvider(noop.NewTracerProvider())}
			r.collector.Always(unavailable)
			for range 2 {
				r.start(opts...)
				if r.queue(6000, 1); r.nextID == 6000 {
					check.NoError(r, r.Shutdown(context.Background()))
				}
			}
			r.collector.Always(otlptest.Accept())
			check.NoError(r, r.ForceFlush(context.Background()))
			r.wantStats(otlp.Stats{Delivered: 12_000})
			if r.wantAllArrived(); s.name == "logs" {
				check.Equal(r, "in order", slices.IsSorted(accepted(r.collector)), true)
			}
			check.Equal(r, "files", batchFiles(r, dir), nil)
		})
	}
}

// TestMeasureBacklogs prints the figures in docs/performance.md.
func TestMeasureBacklogs(t *testing.T) {
	if !*measure {
		t.Skip("needs -measure")
	}
	withUUIDs := tracetest.SpanStubsFromReadOnlySpans(serverSpans(512))
	for _, stub := range withUUIDs {
		id := fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
		stub.Attributes[7] = attribute.String("request.id", strings.Join([]string{id[:8], id[8:12], id[12:16], id[16:20], id[20:]}, "-"))
	}
	for _, tc := range []struct {
		name  string
		batch []sdktrace.ReadOnlySpan
	}{{"512", serverSpans(512)}, {"512 with UUIDs", withUUIDs.Snapshots()}, {"1", serverSpans(1)}} {
		o := startOutage(t)
		for o.Stats().Dropped == 0 {
			o.export(tc.batch, 1)
		}
		t.Logf("memory, batches of %s: holds %d spans in %d bytes of heap", tc.name, o.Stats().Queued, o.heap())
		_ = o.Shutdown(expired())
	}
	for _, tc := range []struct{ spans, batches int }{{512, 200}, {512, 2000}, {512, 20_000}, {1, 20_000}, {1, 200_000}, {1, 2_000_000}} {
		dir, batch := t.TempDir(), serverSpans(tc.spans)
		o := startOutage(t, otlp.WithSpool(dir))
		o.export(batch, tc.batches-100)
		export, heap := o.export(batch, 100), o.heap()
		check.NoError(t, o.Shutdown(context.Background()))
		stats, files := o.Stats(), batchFiles(t, dir)
		var starts []time.Duration
		for range 5 {
			began := time.Now()
			o.open(otlp.WithSpool(dir))
			starts = append(starts, time.Since(began))
			check.Equal(t, "items found", o.Stats().Queued, stats.Queued)
			check.NoError(t, o.Shutdown(context.Background()))
		}
		slices.Sort(starts)
		t.Logf("spool, %d batches of %d: %+v, %d files, %d bytes a span, export %v, heap %d, start %v",
			tc.batches, tc.spans, stats, len(files), spaceOf(t, files)/stats.Queued, export, heap, starts[2])
		check.NoError(t, os.RemoveAll(dir))
	}
	for _, batches := range []int{100, 100_000} {
		o := fillBoth(t, batches)
		t.Logf("disk and memory full, %d batches: export %v", o.Stats().Queued, o.export(serverSpans(1), 1000))
	}
}

// fillBoth leaves that many batches on a full disk, and then fills the memory.
func fillBoth(t *testing.T, batches int) *outage {
	disk, batch := new(sickDisk), serverSpans(1)
	o := startOutage(t, otlp.WithSpool(t.TempDir()), otlp.WithQueueBytes(batches*120), disk.option)
	o.export(batch, batches*9/10)
	for disk.full.Store(true); o.Stats().Dropped == 0; {
		o.export(batch, 1)
	}
	return o
}

func TestWhenDiskAndMemoryAreFullOnlyMemoryIsEvicted(t *testing.T) {
	check.SkipIfShort(t)
	o := fillBoth(t, 10_000)
	before := o.Stats()
	o.export(serverSpans(1), 1000)
	check.Equal(t, "stats", o.Stats(), otlp.Stats{Queued: before.Queued, Dropped: before.Dropped + 1000})
	check.ErrorIs(t, o.Shutdown(context.Background()), otlp.ErrDropped)
	check.Equal(t, "items left on disk", o.Stats().Queued, 9000)
}
