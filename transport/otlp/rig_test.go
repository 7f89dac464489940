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
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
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
