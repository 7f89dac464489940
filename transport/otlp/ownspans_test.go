package otlp_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/spantest"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// These run in real time: the SDK's processors wait on mutexes, which would
// stop a bubble's clock.
func TestOwnSpansDoNotDeadlockAProcessor(t *testing.T) {
	for name, processor := range map[string]processorOf{
		"WithSyncer":             syncer,
		"WithBlocking":           batcher(sdktrace.WithBlocking(), sdktrace.WithMaxQueueSize(1), sdktrace.WithMaxExportBatchSize(1)),
		"ours with WithBlocking": ours(sdktrace.WithBlocking(), sdktrace.WithMaxQueueSize(1), sdktrace.WithMaxExportBatchSize(1)),
	} {
		t.Run(name, func(t *testing.T) {
			r := &rig{T: t, wire: protobufWire, collector: startCollector(t)}
			r.collector.Script(otlptest.Accept(), unavailable, unavailable)
			// A deadlock that a timeout would break must still hang the test.
			a := newApp(r).install(processor, append(patient, otlp.WithAnswerWait(time.Hour))...)
			a.emit(50)
			check.NoError(t, a.provider.Shutdown(t.Context()))
			check.Equal(t, "spans", sorted(accepted(r.collector)), upTo(0, 50))
		})
	}
}

func TestAnIdleProgramFallsSilent(t *testing.T) {
	for name, script := range map[string]func(*otlptest.Collector){
		"healthy": func(*otlptest.Collector) {},
		"after a 503": func(c *otlptest.Collector) {
			c.Script(unavailable, unavailable, unavailable, unavailable, unavailable, unavailable)
		},
		"all is refused": func(c *otlptest.Collector) { c.Always(otlptest.Fail(http.StatusBadRequest, "")) },
	} {
		for _, sampler := range []sdktrace.Sampler{sdktrace.AlwaysSample(), sdktrace.ParentBased(sdktrace.AlwaysSample())} {
			t.Run(name, func(t *testing.T) {
				inBubble(t, traces, protobufWire, func(r *rig) {
					script(r.collector)
					a := newApp(r, sdktrace.WithSampler(sampler))
					plain := &http.Transport{DialContext: r.collector.Dial}
					a.install(ours(), otlp.WithBreaker(1, time.Second), otlp.WithMaxAge(15*time.Second), otlp.WithExportedSuccessSpans(), through(func(req *http.Request) (*http.Response, error) {
						_, span := a.provider.Tracer("http").Start(req.Context(), "POST")
						defer span.End()
						return plain.RoundTrip(req)
					}))
					a.emit(1)
					r.sleep(time.Minute)
					before := len(r.collector.Requests())
					r.sleep(time.Hour)
					check.Equal(r, "requests while idle", len(r.collector.Requests())-before, 0)

					var names []string
					for _, req := range r.collector.Requests() {
						for _, span := range spansIn(req.Traces) {
							names = append(names, span.Name())
						}
					}
					if all := strings.Join(names, " "); !strings.Contains(all, telemetry.AttemptSpan) {
						r.Errorf("the exporter's spans did not travel: %s", all)
					}
				})
			})
		}
	}
}

func TestOwnSpansNeverEvictOthers(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.collector.Always(otlptest.Throttle(time.Minute))
		a := newApp(r).install(ours(sdktrace.WithMaxExportBatchSize(10)), otlp.WithQueueBytes(100_000))
		own := a.provider.Tracer(telemetry.ScopeName)
		padding := noise(9000)
		for range 100 {
			a.emit(1)
			for part := range slices.Chunk([]byte(padding), 1000) {
				_, span := own.Start(r.Context(), "own", trace.WithAttributes(
					telemetry.ComponentKey.String("exporter"), attribute.String("padding", string(part))))
				span.End()
			}
			r.sleep(0)
		}
		r.collector.Always(otlptest.Accept())
		r.sleep(2 * time.Minute)
		r.wantAllArrived()
		check.Equal(r, "own spans were dropped", a.Stats().Dropped > 500, true)
	})
}

func TestDeliveryDoesNotWaitForAStuckSpanProcessor(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		stuck := &counter{hold: make(chan struct{})}
		defer close(stuck.hold)
		r.start(otlp.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(stuck))))
		r.collector.Script(unavailable)
		r.queue(1, 1)
		r.sleep(time.Second)
		r.queue(1500, 1)
		r.wantElapsed(time.Second)
		check.NoError(r, r.Shutdown(context.Background()))
		r.wantAllArrived()
	})
}

func TestShutdownDoesNotWaitForTheApplicationsMetrics(t *testing.T) {
	recording, collecting, release := spantest.New(), make(chan struct{}), make(chan struct{})
	exp := openAt(t, startCollector(t).URL(), otlp.WithMeterProvider(recording.MeterProvider))
	_, err := recording.MeterProvider.Meter("app").Int64ObservableGauge("slow", metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error {
		close(collecting)
		<-release
		return nil
	}))
	check.NoError(t, err)
	var wg sync.WaitGroup
	wg.Go(func() { recording.Metric(t, "slow") })
	<-collecting
	check.NoError(t, exp.Shutdown(t.Context()))
	close(release)
	wg.Wait()
}
