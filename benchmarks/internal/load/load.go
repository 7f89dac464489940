// Package load makes the spans and log records that every benchmark sends.
package load

import (
	"context"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/trace"
)

// SpanName tells the load from the exporter's own spans.
const SpanName = "GET /api/orders/{id}"

// Attributes returns the ten attributes of the nth item, which are those of a
// typical server span. Some repeat and some vary, so they compress as real ones do.
func Attributes(n int) []attribute.KeyValue {
	order := strconv.Itoa(n * 7919 % 1_000_003)
	return []attribute.KeyValue{
		attribute.String("http.request.method", "GET"),
		attribute.String("http.route", "/api/orders/{id}"),
		attribute.Int("http.response.status_code", 200),
		attribute.String("url.path", "/api/orders/"+order),
		attribute.String("server.address", "shop.example.com"),
		attribute.Int("client.port", 32768+n*31%28000),
		attribute.String("user_agent.original", "storefront/4.2 (linux; amd64)"),
		attribute.String("order.id", order),
		attribute.Float64("order.total", float64(n%5000)/4),
		attribute.Bool("cache.hit", n%3 == 0),
	}
}

var prepared = func() (options [1024][]trace.SpanStartOption) {
	for n := range options {
		options[n] = []trace.SpanStartOption{trace.WithAttributes(Attributes(n)...), trace.WithSpanKind(trace.SpanKindServer)}
	}
	return options
}()

// Start starts the nth span.
func Start(tracer trace.Tracer, n int) trace.Span {
	_, span := tracer.Start(context.Background(), SpanName, prepared[n%len(prepared)]...)
	return span
}

// Emit starts and ends the nth span.
func Emit(tracer trace.Tracer, n int) { Start(tracer, n).End() }

var records = func() (records [1024]log.Record) {
	for n := range records {
		r := &records[n]
		r.SetTimestamp(time.Now())
		r.SetSeverity(log.SeverityInfo)
		r.SetBody(attribute.StringValue("order " + strconv.Itoa(n) + " was paid and is ready to ship"))
		r.AddAttributes(Attributes(n)[:5]...)
	}
	return records
}()

// Record returns the nth log record, which has a body and five attributes.
func Record(n int) log.Record { return records[n%len(records)] }
