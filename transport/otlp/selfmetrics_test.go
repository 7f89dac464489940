package otlp_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/otelconv"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

func (r *rig) metricNamed(name string) metricdata.Metrics {
	r.Helper()
	r.sleep(0)
	scope := r.recording.Collect(r)[0]
	check.Equal(r, "schema URL", scope.Scope.SchemaURL, semconv.SchemaURL)
	i := slices.IndexFunc(scope.Metrics, func(m metricdata.Metrics) bool { return m.Name == name })
	if i < 0 {
		r.Fatalf("no metric %s", name)
	}
	return scope.Metrics[i]
}

func label(set attribute.Set, key attribute.Key) string {
	value, _ := set.Value(key)
	return value.String()
}

// byErrorType returns a counter's series.
func (r *rig) byErrorType(name string) map[string]int64 {
	r.Helper()
	series := map[string]int64{}
	for _, p := range r.metricNamed(name).Data.(metricdata.Sum[int64]).DataPoints {
		series[label(p.Attributes, semconv.ErrorTypeKey)] = p.Value
	}
	return series
}

func TestSDKMetricsHaveTheConventionsNamesAndUnits(t *testing.T) {
	type convention interface {
		Name() string
		Unit() string
	}
	conventions := map[string][]convention{
		"span": {
			otelconv.SDKExporterSpanExported{}, otelconv.SDKExporterSpanInflight{},
			otelconv.SDKProcessorSpanProcessed{}, otelconv.SDKProcessorSpanQueueSize{}, otelconv.SDKProcessorSpanQueueCapacity{},
		},
		"log": {
			otelconv.SDKExporterLogExported{}, otelconv.SDKExporterLogInflight{},
			otelconv.SDKProcessorLogProcessed{}, otelconv.SDKProcessorLogQueueSize{}, otelconv.SDKProcessorLogQueueCapacity{},
		},
	}
	withEitherProcessor(t, func(p *program) {
		p.run(batching{})
		p.emit(1)
		check.NoError(p, p.provider.ForceFlush(p.Context()))
		for _, c := range append(conventions[p.kind], otelconv.SDKExporterOperationDuration{}) {
			check.Equal(p, "the unit of "+c.Name(), p.metricNamed(c.Name()).Unit, c.Unit())
		}
	})
}

func TestCountersOfLossStartAtZero(t *testing.T) {
	withEitherProcessor(t, func(p *program) {
		p.run(batching{})
		exported := "otel.sdk.exporter." + p.kind + ".exported"
		want := map[string]int64{"": 0, "rejected": 0, "queue_full": 0, "expired": 0, "too_large": 0, "encoding": 0, "unreadable": 0, "shutdown": 0, "stranded": 0}
		check.Equal(p, "exported", p.byErrorType(exported), want)
		check.Equal(p, "processed", p.byErrorType("otel.sdk.processor."+p.kind+".processed"), map[string]int64{"": 0, "queue_full": 0, "already_shutdown": 0})
		check.Equal(p, "lost", p.byErrorType("holdfast.export.lost"), map[string]int64{"": 0})

		for _, reply := range []otlptest.Reply{otlptest.Partial(1, ""), otlptest.Fail(http.StatusBadRequest, lineTooLong)} {
			p.collector.Script(reply) // the flush sends a gap next
			p.emit(3)
			check.ErrorIs(p, p.provider.ForceFlush(p.Context()), otlp.ErrRejected)
		}
		want[""], want["rejected"], want["400"] = 2, 1, 3
		check.Equal(p, "exported", p.byErrorType(exported), want)
		check.Equal(p, "lost", p.byErrorType("holdfast.export.lost"), map[string]int64{"": 4})
	})
}

func TestAnOperationIsABatchWithAllItsAttempts(t *testing.T) {
	for _, tc := range []struct {
		wire        wire
		statusKey   attribute.Key
		ok, refused string
	}{
		{protobufWire, semconv.HTTPResponseStatusCodeKey, "200", "400"},
		{grpcWire, semconv.RPCStatusCodeKey, "OK", "INVALID_ARGUMENT"},
	} {
		t.Run(tc.wire.name, func(t *testing.T) {
			inBubble(t, metrics, tc.wire, func(r *rig) {
				r.start(otlp.WithSpool(r.TempDir()))
				r.collector.Script(otlptest.Throttle(3*time.Second), otlptest.Accept().After(time.Second),
					otlptest.Partial(1, "").After(time.Second/2), otlptest.Fail(http.StatusBadRequest, lineTooLong).After(time.Second/4))
				r.collector.Always(unavailable)
				for range 4 { // the last is left in the spool, and has not ended
					_ = r.export(2) // the metric tells how it went
					r.sleep(time.Minute)
				}
				check.NoError(r, r.Shutdown(r.Context()))

				seconds := map[[2]string]float64{}
				for _, p := range r.metricNamed("otel.sdk.exporter.operation.duration").Data.(metricdata.Histogram[float64]).DataPoints {
					check.Equal(r, "operations", p.Count, 1)
					seconds[[2]string{label(p.Attributes, tc.statusKey), label(p.Attributes, semconv.ErrorTypeKey)}] = p.Sum
				}
				check.Equal(r, "seconds by status and error.type", seconds,
					map[[2]string]float64{{tc.ok, ""}: 4, {tc.ok, "rejected"}: 0.5, {tc.refused, tc.refused}: 0.25})
			})
		})
	}
}

func TestTheQueuesCapacityAndAge(t *testing.T) {
	for _, spooled := range []bool{false, true} {
		inBubble(t, logs, protobufWire, func(r *rig) {
			age := func() float64 {
				return r.metricNamed("holdfast.queue.oldest_age").Data.(metricdata.Gauge[float64]).DataPoints[0].Value
			}
			opts, want := []otlp.Option{otlp.WithQueueBytes(3 << 20), otlp.WithSpoolBytes(5 << 20)}, []int64{3 << 20, 0}
			if spooled {
				opts, want[1] = append(opts, otlp.WithSpool(r.TempDir())), 5<<20
			}
			r.start(opts...)
			check.Equal(r, "capacity", r.capacity(), want)
			check.Equal(r, "age when empty", age(), 0)

			r.collector.Always(unavailable)
			for range 3 {
				r.queue(1, 1)
				r.sleep(time.Minute)
			}
			if spooled {
				check.NoError(r, r.Shutdown(r.Context()))
				r.start(opts...)
			}
			check.Equal(r, "age in an outage", age(), time.Since(r.began).Seconds())
			r.collector.Always(otlptest.Accept())
			r.sleep(time.Minute)
			check.Equal(r, "age afterward", age(), 0)
		})
	}
}

// capacity returns the limits of memory and of the disk.
func (r *rig) capacity() (limits []int64) {
	for _, storage := range []string{"memory", "disk"} {
		limits = append(limits, r.recording.Metric(r, "holdfast.queue.capacity", attribute.String("holdfast.queue.storage", storage)))
	}
	return limits
}
