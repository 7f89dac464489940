//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// spanCounter notes each span before a processor's queue can drop it.
type spanCounter struct {
	sdktrace.SpanProcessor
	sent *tally
}

func (c spanCounter) OnEnd(span sdktrace.ReadOnlySpan) {
	c.sent.add(span.SpanContext().SpanID().String())
	c.SpanProcessor.OnEnd(span)
}

// recordCounter notes each log record before a processor's queue can drop it.
type recordCounter struct {
	sdklog.Processor
	sent *tally
}

func (c recordCounter) OnEmit(ctx context.Context, record *sdklog.Record) error {
	for kv := range record.WalkAttributes {
		if kv.Key == requestKey {
			c.sent.add(kv.Value.AsString())
		}
	}
	return c.Processor.OnEmit(ctx, record)
}

// pointCounter notes each data point that the reader collects. The reader
// collects nothing while an export call waits, so an exporter that blocks has
// fewer points sent, and those gaps are not counted as missing.
type pointCounter struct {
	sdkmetric.Exporter
	sent *tally
}

func (c pointCounter) Export(ctx context.Context, rm *metricdata.ResourceMetrics) error {
	for _, scope := range rm.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					c.add(m.Name, point.Attributes, point.Time)
				}
			case metricdata.Histogram[int64]:
				addHistogram(c, m.Name, data)
			case metricdata.Histogram[float64]:
				addHistogram(c, m.Name, data)
			default:
				panic(fmt.Sprintf("%s is a %T, which is not counted", m.Name, data))
			}
		}
	}
	// Backends keep time in milliseconds. This stops the next collection, such
	// as the one at shutdown, from falling in the same one.
	defer time.Sleep(time.Millisecond)
	return c.Exporter.Export(ctx, rm)
}

// addHistogram lets one of the many series that a histogram becomes stand for it.
func addHistogram[N int64 | float64](c pointCounter, name string, data metricdata.Histogram[N]) {
	for _, point := range data.DataPoints {
		c.add(name+"_count", point.Attributes, point.Time)
	}
}

func (c pointCounter) add(series string, attrs attribute.Set, at time.Time) {
	route, _ := attrs.Value(routeKey)
	payment, _ := attrs.Value(paymentKey)
	c.sent.add(pointID(series, route.AsString(), payment.AsString(), at.UnixMilli()))
}

func pointID(series, route, payment string, unixMilli int64) string {
	return fmt.Sprintf("%s{%s,%s}@%d", series, route, payment, unixMilli)
}
