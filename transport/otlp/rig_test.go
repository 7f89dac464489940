package otlp_test

import (
	"context"
	"hash/crc32"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(childRole); role != "" {
		runChild(role)
		return
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "HOLDFAST_") {
			_ = os.Unsetenv(name)
		}
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	otel.SetLogger(logr.Discard()) // the official exporter's complaints
	goleak.VerifyTestMain(m)
}

// sender is an exporter of any signal. Its items are numbered, and carry
// padding as an attribute.
type sender struct {
	exporter
	send func(ctx context.Context, ids []int, padding string) error
}

type exporter interface {
	ForceFlush(context.Context) error
	Shutdown(context.Context) error
	Stats() otlp.Stats
	telemetry.Reporter
}

type signal struct {
	name string
	open func(opts ...otlp.Option) (sender, error)
}

var (
	traces = signal{"traces", func(opts ...otlp.Option) (sender, error) {
		exp, err := otlp.NewTraceExporter(context.Background(), opts...)
		return sender{exp, func(ctx context.Context, ids []int, padding string) error {
			return exp.ExportSpans(ctx, spansOf(ids, padding))
		}}, err
	}}
	metrics = sums(metricdata.CumulativeTemporality)
	deltas  = sums(metricdata.DeltaTemporality)
	logs    = signal{"logs", func(opts ...otlp.Option) (sender, error) {
		exp, err := otlp.NewLogExporter(context.Background(), opts...)
		return sender{exp, func(ctx context.Context, ids []int, padding string) error {
			records := make([]sdklog.Record, len(ids))
			for i, id := range ids {
				records[i].SetBody(attribute.MapValue(itemAttributes(id, padding)...))
			}
			return exp.Export(ctx, records)
		}}, err
	}}
	pdata = signal{"pdata", func(opts ...otlp.Option) (sender, error) {
		fwd, err := otlp.NewForwarder(context.Background(), opts...)
		return sender{forwardedTraces{fwd}, func(ctx context.Context, ids []int, padding string) error {
			data := ptrace.NewTraces()
			spans := data.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
			for _, id := range ids {
				attrs := spans.AppendEmpty().Attributes()
				attrs.PutInt("id", int64(id))
				attrs.PutStr("padding", padding)
			}
			return fwd.ExportTraces(ctx, data)
		}}, err
	}}
	signals = []signal{traces, metrics, logs, pdata}
)

func sums(temporality metricdata.Temporality) signal {
	return signal{"metrics", func(opts ...otlp.Option) (sender, error) {
		exp, err := otlp.NewMetricExporter(context.Background(), opts...)
		return sender{exp, func(ctx context.Context, ids []int, padding string) error {
			data := metricdata.Sum[int64]{Temporality: temporality}
			for _, id := range ids {
				data.DataPoints = append(data.DataPoints, metricdata.DataPoint[int64]{Attributes: attribute.NewSet(itemAttributes(id, padding)...)})
			}
			return exp.Export(ctx, &metricdata.ResourceMetrics{ScopeMetrics: []metricdata.ScopeMetrics{{
				Metrics: []metricdata.Metrics{{Name: "m", Data: data}},
			}}})
		}}, err
	}}
}

type forwardedTraces struct{ *otlp.Forwarder }

func (f forwardedTraces) Stats() otlp.Stats        { return f.Forwarder.Stats().Traces }
func (f forwardedTraces) Status() telemetry.Status { return f.Reporters()[0].Status() }

func itemAttributes(id int, padding string) []attribute.KeyValue {
	return []attribute.KeyValue{attribute.Int("id", id), attribute.String("padding", padding)}
}

func spansOf(ids []int, padding string) []sdktrace.ReadOnlySpan {
	var stubs tracetest.SpanStubs
	for _, id := range ids {
		stubs = append(stubs, tracetest.SpanStub{Name: "span", Attributes: itemAttributes(id, padding)})
	}
	return stubs.Snapshots()
}

// idsIn returns the numbers of a request's items, skipping those without one.
func idsIn(req otlptest.Request) (ids []int) {
	if isCanary(req) {
		return nil
	}
	add := func(attrs map[string]any) {
		if id, ok := attrs["id"].(int64); ok {
			ids = append(ids, int(id))
		}
	}
	for _, span := range spansIn(req.Traces) {
		add(span.Attributes().AsRaw())
	}
	for _, rm := range req.Metrics.ResourceMetrics().All() {
		for _, p := range rm.ScopeMetrics().At(0).Metrics().At(0).Sum().DataPoints().All() {
			add(p.Attributes().AsRaw())
		}
	}
	for _, rl := range req.Logs.ResourceLogs().All() {
		for _, record := range rl.ScopeLogs().At(0).LogRecords().All() {
			add(record.Body().Map().AsRaw())
		}
	}
	return ids
}

func isCanary(req otlptest.Request) bool {
	var resource pcommon.Resource
	switch {
	case req.Traces.SpanCount() > 0:
		resource = req.Traces.ResourceSpans().At(0).Resource()
	case req.Metrics.DataPointCount() > 0:
		resource = req.Metrics.ResourceMetrics().At(0).Resource()
	case req.Logs.LogRecordCount() > 0:
		resource = req.Logs.ResourceLogs().At(0).Resource()
	default:
		return false
	}
	return resource.Attributes().AsRaw()["service.name"] == telemetry.CanaryName
}

// holdsBelow reports whether a request has an item with a number under n.
func holdsBelow(req otlptest.Request, n int) bool {
	return slices.ContainsFunc(idsIn(req), func(id int) bool { return id < n })
}

func spansIn(data ptrace.Traces) (spans []ptrace.Span) {
	for _, rs := range data.ResourceSpans().All() {
		for _, ss := range rs.ScopeSpans().All() {
			for _, span := range ss.Spans().All() {
				spans = append(spans, span)
			}
		}
	}
	return spans
}

// accepted returns the numbers of the items that c accepted, as they arrived.
func accepted(c *otlptest.Collector) (ids []int) {
	for _, req := range c.Requests() {
		if req.Accepted {
			ids = append(ids, idsIn(req)...)
		}
	}
	return ids
}

func sorted(ids []int) []int { return slices.Sorted(slices.Values(ids)) }

// upTo returns the numbers from lo up to, but without, hi.
func upTo(lo, hi int) (ids []int) {
	for id := lo; id < hi; id++ {
		ids = append(ids, id)
	}
	return ids
}

// A wire gives the options that reach a collector in memory.
type wire struct {
	name    string
	options func(*testing.T, *otlptest.Collector) []otlp.Option
}

var (
	protobufWire = wire{"protobuf", func(t *testing.T, c *otlptest.Collector) []otlp.Option {
		client := &http.Client{Transport: &http.Transport{DialContext: c.Dial}}
		t.Cleanup(client.CloseIdleConnections)
		return []otlp.Option{otlp.WithHTTPClient(client), otlp.WithInsecure()}
	}}
	jsonWire = wire{"json", func(t *testing.T, c *otlptest.Collector) []otlp.Option {
		return append(protobufWire.options(t, c), otlp.WithEncoding(otlp.EncodingJSON))
	}}
	grpcWire = wire{"grpc", func(t *testing.T, c *otlptest.Collector) []otlp.Option {
		t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
		dial := func(ctx context.Context, addr string) (net.Conn, error) { return c.Dial(ctx, "", addr) }
		return []otlp.Option{
			otlpgrpc.WithProtocolFromEnv(), otlp.WithInsecure(), otlp.WithEndpoint("passthrough:///collector"),
			otlpgrpc.WithDialOption(grpc.WithContextDialer(dial)),
		}
	}}
	wires = []wire{protobufWire, jsonWire, grpcWire}
)

// reports is what the error handler has heard during a test.
type reports struct {
	mu   sync.Mutex
	errs []error
}

func listen(t *testing.T) *reports {
	r := new(reports)
	previous := otel.GetErrorHandler()
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.errs = append(r.errs, err)
	}))
	t.Cleanup(func() { otel.SetErrorHandler(previous) })
	return r
}

// with returns the reports that mention text.
func (r *reports) with(text string) (found []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, err := range r.errs {
		if strings.Contains(err.Error(), text) {
			found = append(found, err.Error())
		}
	}
	return found
}

func startCollector(t *testing.T, opts ...otlptest.Option) *otlptest.Collector {
	t.Helper()
	c, err := otlptest.Start(opts...)
	check.NoError(t, err)
	t.Cleanup(c.Stop)
	return c
}

// open returns an exporter that is shut down, without a wait, with the test.
func open(t *testing.T, s signal, opts ...otlp.Option) sender {
	t.Helper()
	exp, err := s.open(opts...)
	check.NoError(t, err)
	t.Cleanup(func() { _ = exp.Shutdown(t.Context()) })
	return exp
}

// A rig is an exporter and a collector inside a synctest bubble.
type rig struct {
	*testing.T
	sender
	signal    signal
	wire      wire
	collector *otlptest.Collector
	recording *spantest.Recording
	reports   *reports
	began     time.Time
	nextID    int
	padding   string
	// always are options for every exporter that it starts.
	always []otlp.Option
}

func inBubble(t *testing.T, s signal, w wire, test func(*rig)) {
	check.InBubble(t, func(t *testing.T) {
		test(&rig{
			T: t, signal: s, wire: w, began: time.Now(), reports: listen(t),
			collector: startCollector(t, otlptest.InMemory()), recording: spantest.New(),
		})
	})
}

// everywhere runs test for every signal and over every wire. The test's name decides
// how they are paired, so that the tests together cover all pairs. make soak runs
// all pairs, and -short one of those that are otherwise left out.
func everywhere(t *testing.T, test func(*rig)) {
	turn := int(crc32.ChecksumIEEE([]byte(t.Name())) >> 1)
	for i, s := range signals {
		for j, w := range wires {
			pairing := (turn%len(wires) + i + j) % len(wires)
			if check.Scale(pairing == 1 && i == turn%len(signals), pairing == 0, true) {
				t.Run(s.name+"/"+w.name, func(t *testing.T) { inBubble(t, s, w, test) })
			}
		}
	}
}

// options returns those that reach the collector, without jitter, and opts.
func (r *rig) options(opts ...otlp.Option) []otlp.Option {
	return slices.Concat(r.wire.options(r.T, r.collector), []otlp.Option{
		otlp.WithoutJitter(),
		otlp.WithTracerProvider(r.recording.TracerProvider),
		otlp.WithMeterProvider(r.recording.MeterProvider),
	}, r.always, opts)
}

func (r *rig) start(opts ...otlp.Option) {
	r.Helper()
	r.sender = open(r.T, r.signal, r.options(opts...)...)
}

// export sends the next n items.
func (r *rig) export(n int) error {
	r.nextID += n
	return r.send(r.Context(), upTo(r.nextID-n, r.nextID), r.padding)
}

// queue sends batches of n items, which must all be taken.
func (r *rig) queue(batches, n int) {
	r.Helper()
	for range batches {
		check.NoError(r, r.export(n))
	}
}

func (r *rig) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) wantElapsed(want time.Duration) {
	r.Helper()
	check.Equal(r, "time elapsed", time.Since(r.began), want)
}

// wantGaveUpAfter allows for a flush's last try.
func (r *rig) wantGaveUpAfter(want time.Duration) {
	r.Helper()
	if got := time.Since(r.began); got < want || got > want+lastTry {
		r.Errorf("%v elapsed, want %v to %v", got, want, want+lastTry)
	}
}

func (r *rig) wantStats(want otlp.Stats) {
	r.Helper()
	synctest.Wait()
	check.Equal(r, "stats", r.Stats(), want)
}

// wantAllArrived checks that every item sent was accepted exactly once.
func (r *rig) wantAllArrived() {
	r.Helper()
	synctest.Wait()
	check.Equal(r, "items accepted", sorted(accepted(r.collector)), upTo(0, r.nextID))
}

// requestTimes returns when each request arrived.
func (r *rig) requestTimes() (times []time.Duration) {
	for _, req := range r.collector.Requests() {
		times = append(times, req.Time.Sub(r.began))
	}
	return times
}

func (r *rig) wantRequestsAt(millis ...time.Duration) {
	r.Helper()
	synctest.Wait()
	for i := range millis {
		millis[i] *= time.Millisecond
	}
	check.Equal(r, "request times", r.requestTimes(), millis)
}

func (r *rig) wantReports(text string, n int) {
	r.Helper()
	synctest.Wait()
	if found := r.reports.with(text); len(found) != n {
		r.Errorf("want %d reports with %q, got %d among %q", n, text, len(found), r.reports.with(""))
	}
}

func (r *rig) deadlineIn(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), d)
	r.Cleanup(cancel)
	return ctx
}

var unavailable = otlptest.Fail(http.StatusServiceUnavailable, "overloaded")

func (r *rig) sdkMetric(name string, labels ...attribute.KeyValue) int64 {
	kind := map[string]string{"traces": "span", "pdata": "span", "metrics": "metric_data_point", "logs": "log"}[r.signal.name]
	return r.recording.Metric(r, "otel.sdk.exporter."+kind+"."+name, labels...)
}

// A tally counts how often each item arrived.
type tally struct {
	mu     sync.Mutex
	counts map[int]int
}

func newTally() *tally { return &tally{counts: map[int]int{}} }

func (t *tally) add(ids []int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range ids {
		t.counts[id]++
	}
}

func (t *tally) of(id int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[id]
}

func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
