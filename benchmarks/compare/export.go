package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/benchmarks/internal/load"
	"github.com/holdfast/holdfast/internal/testkit"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlpgrpc"
)

var ctx = context.Background()

// ours returns holdfast's options for addr, with attempt spans on. A call that
// gave up waiting for its answer would look fast, so none does.
func ours(addr string, more ...otlp.Option) []otlp.Option {
	return append(more, otlp.WithEndpoint(addr), otlp.WithInsecure(), otlp.WithAnswerWait(time.Minute), otlp.WithTracerProvider(recordingProvider()))
}

func holdfastTraces(more ...otlp.Option) func(string) (sdktrace.SpanExporter, error) {
	return func(addr string) (sdktrace.SpanExporter, error) {
		return otlp.NewTraceExporter(ctx, ours(addr, more...)...)
	}
}

func officialTraces(more ...otlptracehttp.Option) func(string) (sdktrace.SpanExporter, error) {
	return func(addr string) (sdktrace.SpanExporter, error) {
		return otlptracehttp.New(ctx, append(more, otlptracehttp.WithEndpoint(addr), otlptracehttp.WithInsecure())...)
	}
}

func exportComparisons() []comparison {
	return []comparison{
		{"512 spans over HTTP", []candidate{
			{"holdfast", exportSpans(512, httpSink, holdfastTraces())},
			{"otlptracehttp", exportSpans(512, httpSink, officialTraces())},
			{"floor: post the encoded bytes", postEncoded},
		}},
		{"512 spans over HTTP with gzip", []candidate{
			{"holdfast", exportSpans(512, httpSink, holdfastTraces(otlp.WithCompression(otlp.GzipCompression)))},
			{"otlptracehttp", exportSpans(512, httpSink, officialTraces(otlptracehttp.WithCompression(otlptracehttp.GzipCompression)))},
			{"holdfast with zstd", exportSpans(512, httpSink, holdfastTraces(otlp.WithCompression(otlp.ZstdCompression)))},
		}},
		{"512 spans over gRPC", []candidate{
			{"holdfast", exportSpans(512, grpcSink, func(addr string) (sdktrace.SpanExporter, error) {
				return otlpgrpc.NewTraceExporter(ctx, ours(addr)...)
			})},
			{"otlptracegrpc", exportSpans(512, grpcSink, func(addr string) (sdktrace.SpanExporter, error) {
				return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpoint(addr), otlptracegrpc.WithInsecure())
			})},
		}},
		{"512 log records over HTTP", []candidate{
			{"holdfast", exportRecords(func(addr string) (sdklog.Exporter, error) { return otlp.NewLogExporter(ctx, ours(addr)...) })},
			{"otlploghttp", exportRecords(func(addr string) (sdklog.Exporter, error) {
				return otlploghttp.New(ctx, otlploghttp.WithEndpoint(addr), otlploghttp.WithInsecure())
			})},
		}},
		{"1000 metric points over HTTP", []candidate{
			{"holdfast", exportPoints(func(addr string) (sdkmetric.Exporter, error) { return otlp.NewMetricExporter(ctx, ours(addr)...) })},
			{"otlpmetrichttp", exportPoints(func(addr string) (sdkmetric.Exporter, error) {
				return otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpoint(addr), otlpmetrichttp.WithInsecure())
			})},
		}},
		{"one span from Start to the wire", []candidate{
			{"holdfast", startToWire(holdfastTraces())},
			{"otlptracehttp", startToWire(officialTraces())},
			{"floor: the SDK with no exporter", func(b *testing.B) { emitAll(b, recordingProvider()) }},
		}},
	}
}

type stoppable interface{ Shutdown(context.Context) error }

func connect[E stoppable](b *testing.B, s *sink, open func(addr string) (E, error)) E {
	exp, err := open(s.addr)
	must(b, err)
	b.Cleanup(func() { must(b, exp.Shutdown(ctx)) })
	return exp
}

func exportSpans(n int, newSink func(*testing.B) *sink, open func(string) (sdktrace.SpanExporter, error)) func(*testing.B) {
	return func(b *testing.B) {
		s, batch := newSink(b), spans(n)
		exp := connect(b, s, open)
		s.measure(b, func() error { return exp.ExportSpans(ctx, batch) })
	}
}

func exportRecords(open func(string) (sdklog.Exporter, error)) func(*testing.B) {
	return func(b *testing.B) {
		s, batch := httpSink(b), records(512)
		exp := connect(b, s, open)
		s.measure(b, func() error { return exp.Export(ctx, batch) })
	}
}

func exportPoints(open func(string) (sdkmetric.Exporter, error)) func(*testing.B) {
	return func(b *testing.B) {
		s, batch := httpSink(b), points()
		exp := connect(b, s, open)
		s.measure(b, func() error { return exp.Export(ctx, batch) })
	}
}

func postEncoded(b *testing.B) {
	s := httpSink(b)
	var encoded []byte
	tap := &http.Client{Transport: testkit.RoundTripper(func(r *http.Request) (_ *http.Response, err error) {
		encoded, err = io.ReadAll(r.Body)
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, err
	})}
	must(b, connect(b, s, holdfastTraces(otlp.WithHTTPClient(tap))).ExportSpans(ctx, spans(512)))
	client := &http.Client{Transport: new(http.Transport)}
	defer client.CloseIdleConnections()
	s.measure(b, func() error {
		resp, err := client.Post("http://"+s.addr, "application/x-protobuf", bytes.NewReader(encoded))
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})
}

// processorFor returns the processor that goes with exp.
func processorFor(exp sdktrace.SpanExporter, opts ...sdktrace.BatchSpanProcessorOption) sdktrace.TracerProviderOption {
	if exp, ok := exp.(*otlp.TraceExporter); ok {
		return sdktrace.WithSpanProcessor(otlp.NewSpanProcessor(exp, opts...))
	}
	return sdktrace.WithBatcher(exp, opts...)
}

// startToWire blocks instead of dropping, so that every span is paid for.
func startToWire(open func(string) (sdktrace.SpanExporter, error)) func(*testing.B) {
	return func(b *testing.B) {
		exp, err := open(httpSink(b).addr)
		must(b, err)
		emitAll(b, sdktrace.NewTracerProvider(processorFor(exp, sdktrace.WithBlocking())))
		if exp, ok := exp.(*otlp.TraceExporter); ok && exp.Stats() != (otlp.Stats{Delivered: int64(b.N)}) {
			b.Fatalf("of %d spans: %+v", b.N, exp.Stats())
		}
	}
}

func emitAll(b *testing.B, provider *sdktrace.TracerProvider) {
	tracer := provider.Tracer("shop")
	b.ResetTimer()
	for n := range b.N {
		load.Emit(tracer, n)
	}
	must(b, provider.Shutdown(ctx))
}
