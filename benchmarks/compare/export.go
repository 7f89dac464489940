package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"testing"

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

// ours returns holdfast's options for addr, with attempt spans on.
func ours(addr string, more ...otlp.Option) []otlp.Option {
	return append(more, otlp.WithEndpoint(addr), otlp.WithInsecure(), otlp.WithTracerProvider(recordingProvider()))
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
	of := func(name string, candidates ...candidate) comparison {
		return comparison{name, usual, timesFaster, candidates}
	}
	return []comparison{
		of("512 spans over HTTP",
			candidate{"otlptracehttp", exportSpans(512, overHTTP, officialTraces())},
			candidate{"holdfast", exportSpans(512, overHTTP, holdfastTraces())},
			candidate{"limit: posting bytes already encoded", postEncoded},
		),
		of("512 spans over HTTP, compressed",
			candidate{"otlptracehttp with gzip", exportSpans(512, overHTTP, officialTraces(otlptracehttp.WithCompression(otlptracehttp.GzipCompression)))},
			candidate{"holdfast with gzip", exportSpans(512, overHTTP, holdfastTraces(otlp.WithCompression(otlp.GzipCompression)))},
			candidate{"holdfast with zstd", exportSpans(512, overHTTP, holdfastTraces(otlp.WithCompression(otlp.ZstdCompression)))},
		),
		of("512 spans over gRPC",
			candidate{"otlptracegrpc", exportSpans(512, overGRPC, func(addr string) (sdktrace.SpanExporter, error) {
				return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpoint(addr), otlptracegrpc.WithInsecure())
			})},
			candidate{"holdfast", exportSpans(512, overGRPC, func(addr string) (sdktrace.SpanExporter, error) {
				return otlpgrpc.NewTraceExporter(ctx, ours(addr)...)
			})},
		),
		of("512 log records over HTTP",
			candidate{"otlploghttp", exportRecords(func(addr string) (sdklog.Exporter, error) {
				return otlploghttp.New(ctx, otlploghttp.WithEndpoint(addr), otlploghttp.WithInsecure())
			})},
			candidate{"holdfast", exportRecords(func(addr string) (sdklog.Exporter, error) { return otlp.NewLogExporter(ctx, ours(addr)...) })},
		),
		of("1,000 metric points over HTTP",
			candidate{"otlpmetrichttp", exportPoints(func(addr string) (sdkmetric.Exporter, error) {
				return otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpoint(addr), otlpmetrichttp.WithInsecure())
			})},
			candidate{"holdfast", exportPoints(func(addr string) (sdkmetric.Exporter, error) { return otlp.NewMetricExporter(ctx, ours(addr)...) })},
		),
		// A turn includes connecting and shutting down, so it is longer.
		{"A whole span, from Start to the wire", schedule{usual.rounds, "40000x"}, timesFaster, []candidate{
			{"otlptracehttp under WithBatcher", startToWire(officialTraces())},
			{"holdfast under NewSpanProcessor", startToWire(holdfastTraces())},
			{"the same with a spool", spooledToWire(false)},
			{"the same with a spool and unfinished spans", spooledToWire(true)},
			{"limit: the SDK with no batcher or exporter", func(b *testing.B) {
				emitAll(b, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(idleProcessor{})))
			}},
		}},
		{"A whole log record, from Emit to the wire", schedule{usual.rounds, "40000x"}, timesFaster, []candidate{
			{"otlploghttp under NewBatchProcessor", emitToWire(officialSetup)},
			{"holdfast under NewLogProcessor", emitToWire(holdfastSetup)},
			{"the same with a spool", emitToWire(spoolSetup)},
		}},
	}
}

type stoppable interface{ Shutdown(context.Context) error }

func connect[E stoppable](b *testing.B, protocol string, open func(addr string) (E, error)) E {
	exp, err := open(sinkAddr(b, protocol))
	must(b, err)
	b.Cleanup(func() { must(b, exp.Shutdown(ctx)) })
	return exp
}

// measureExports flushes exp after each export, so that returning before the
// answer wins nothing. An exporter without a flush waits in its export call.
func measureExports(b *testing.B, exp any, export func() error) {
	flusher, flushes := exp.(interface{ ForceFlush(context.Context) error })
	measureRequests(b, func() error {
		if err := export(); err != nil || !flushes {
			return err
		}
		return flusher.ForceFlush(ctx)
	})
}

func exportSpans(n int, protocol string, open func(string) (sdktrace.SpanExporter, error)) func(*testing.B) {
	return func(b *testing.B) {
		exp, batch := connect(b, protocol, open), spans(n)
		measureExports(b, exp, func() error { return exp.ExportSpans(ctx, batch) })
	}
}

func exportRecords(open func(string) (sdklog.Exporter, error)) func(*testing.B) {
	return func(b *testing.B) {
		exp, batch := connect(b, overHTTP, open), records(512)
		measureExports(b, exp, func() error { return exp.Export(ctx, batch) })
	}
}

func exportPoints(open func(string) (sdkmetric.Exporter, error)) func(*testing.B) {
	return func(b *testing.B) {
		exp, batch := connect(b, overHTTP, open), points()
		measureExports(b, exp, func() error { return exp.Export(ctx, batch) })
	}
}

func postEncoded(b *testing.B) {
	var encoded []byte
	tap := &http.Client{Transport: testkit.RoundTripper(func(r *http.Request) (_ *http.Response, err error) {
		encoded, err = io.ReadAll(r.Body)
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, err
	})}
	exp, err := holdfastTraces(otlp.WithHTTPClient(tap))(sinkAddr(b, overHTTP))
	must(b, err)
	must(b, exp.ExportSpans(ctx, spans(512)))
	must(b, exp.Shutdown(ctx))
	client, url := &http.Client{Transport: new(http.Transport)}, "http://"+sinkAddr(b, overHTTP)
	defer client.CloseIdleConnections()
	measureRequests(b, func() error {
		resp, err := client.Post(url, "application/x-protobuf", bytes.NewReader(encoded))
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
		exp, err := open(sinkAddr(b, overHTTP))
		must(b, err)
		emitAll(b, sdktrace.NewTracerProvider(processorFor(exp, sdktrace.WithBlocking())))
		wantDelivered(b, exp)
	}
}

// wantDelivered checks an exporter that has counts.
func wantDelivered(b *testing.B, exp any) {
	if exp, ok := exp.(interface{ Stats() otlp.Stats }); ok && exp.Stats() != (otlp.Stats{Delivered: int64(b.N)}) {
		b.Fatalf("of %d items: %+v", b.N, exp.Stats())
	}
}

func spooledToWire(unfinished bool) func(*testing.B) {
	return func(b *testing.B) {
		exp, err := holdfastTraces(otlp.WithSpool(b.TempDir()))(sinkAddr(b, overHTTP))
		must(b, err)
		provider := sdktrace.NewTracerProvider(processorFor(exp, sdktrace.WithBlocking()))
		if unfinished {
			provider.RegisterSpanProcessor(otlp.NewUnfinishedSpanProcessor(exp))
		}
		emitAll(b, provider)
		wantDelivered(b, exp)
	}
}

// emitToWire has a queue for all of its records, since no log processor can block.
func emitToWire(s setup) func(*testing.B) {
	return func(b *testing.B) {
		exp, err := s.logs(sinkAddr(b, overHTTP), b.TempDir())
		must(b, err)
		provider := sdklog.NewLoggerProvider(sdklog.WithProcessor(otlp.NewLogProcessor(exp, sdklog.WithMaxQueueSize(max(b.N, 512)))))
		logger := provider.Logger("shop")
		measure(b, func() {
			for n := range b.N {
				logger.Emit(ctx, load.Record(n))
			}
			must(b, provider.Shutdown(ctx))
		})
		wantDelivered(b, exp)
	}
}

func emitAll(b *testing.B, provider *sdktrace.TracerProvider) {
	tracer := provider.Tracer("shop")
	measure(b, func() {
		for n := range b.N {
			load.Emit(tracer, n)
		}
		must(b, provider.Shutdown(ctx))
	})
}
