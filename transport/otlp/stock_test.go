package otlp_test

import (
	"context"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// These tests are about the SDK's own batch processors, whose queues are small.

func TestStockProcessorsLoseNothingToADistantBackendOrOneThatBeginsToHang(t *testing.T) {
	distant := otlptest.Accept().After(200 * time.Millisecond)
	phases := []otlptest.Reply{distant, otlptest.Hang(), distant}
	t.Run("spans", func(t *testing.T) {
		inBubble(t, traces, protobufWire, func(r *rig) {
			a := newApp(r).install(batcher())
			r.sleep(time.Minute)
			for _, reply := range phases {
				r.collector.Always(reply)
				a.load(10_000, 2*time.Second)
			}
			r.sleep(time.Minute)
			check.Equal(r, "spans lost", a.lost(), 0)
		})
	})
	t.Run("logs", func(t *testing.T) {
		inBubble(t, logs, protobufWire, func(r *rig) {
			r.start()
			provider := sdklog.NewLoggerProvider(sdklog.WithProcessor(sdklog.NewBatchProcessor(r.exporter.(*otlp.LogExporter))))
			defer func() { check.NoError(r, provider.Shutdown(context.Background())) }()
			logger := provider.Logger("app")
			for _, reply := range phases {
				r.collector.Always(reply)
				for range 200 {
					for range 50 {
						var record log.Record
						record.SetBody(attribute.MapValue(itemAttributes(r.nextID, "")...))
						logger.Emit(context.Background(), record)
						r.nextID++
					}
					time.Sleep(10 * time.Millisecond)
				}
			}
			r.sleep(time.Minute)
			r.wantAllArrived()
		})
	})
}

func TestAStockFlushWaitsForItsFullBatchesToo(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		a := newApp(r).install(batcher(), otlp.WithTracerProvider(r.recording.TracerProvider))
		r.collector.Script(otlptest.Accept().After(700*time.Millisecond), otlptest.Accept().After(200*time.Millisecond))
		a.emit(600)
		check.NoError(r, a.provider.ForceFlush(r.Context()))
		check.Equal(r, "stats", a.Stats(), otlp.Stats{Delivered: 600})
	})
}

func TestACallerThatOutrunsTheBackendIsSlowedNotDropped(t *testing.T) {
	inBubble(t, traces, protobufWire, func(r *rig) {
		r.start(otlp.WithQueueBytes(400_000), otlp.WithConcurrency(1), otlp.WithoutSplitting())
		r.collector.Always(otlptest.Accept().After(100 * time.Millisecond))
		r.queue(60, 512)
		check.Equal(r, "few are queued", r.Stats().Queued <= 8*512, true)
		r.wantNothingLost()
	})
}

func TestAStockProviderLeavesATenthOfItsTimeToTheNext(t *testing.T) {
	// Each returns the Shutdown of a provider that holds an item.
	for name, provide := range map[string]func(*rig) func(context.Context) error{
		"logs": func(r *rig) func(context.Context) error {
			exp, err := otlp.NewLogExporter(r.Context(), r.options()...)
			check.NoError(r, err)
			provider := sdklog.NewLoggerProvider(sdklog.WithProcessor(sdklog.NewBatchProcessor(exp)))
			provider.Logger("shop").Emit(r.Context(), log.Record{})
			return provider.Shutdown
		},
		"metrics": func(r *rig) func(context.Context) error {
			exp, err := otlp.NewMetricExporter(r.Context(), r.options()...)
			check.NoError(r, err)
			provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exp)))
			orders, err := provider.Meter("shop").Int64Counter("orders")
			check.NoError(r, err)
			orders.Add(r.Context(), 1)
			return provider.Shutdown
		},
	} {
		t.Run(name, func(t *testing.T) {
			for reply, timeout := range map[otlptest.Reply]time.Duration{unavailable: 5 * time.Second, otlptest.Hang(): time.Second / 2} {
				inBubble(t, traces, protobufWire, func(r *rig) {
					r.collector.Always(reply)
					check.ErrorIs(r, provide(r)(r.deadlineIn(timeout)), otlp.ErrDropped)
					r.wantElapsed(timeout * 9 / 10)
				})
			}
		})
	}
}
