package otlp_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/official"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// spanPaths are the ways in which spans reach a pipeline.
var spanPaths = map[string]func(context.Context, ...otlp.Option) (sdktrace.SpanProcessor, error){
	"holdfast's processor": func(ctx context.Context, opts ...otlp.Option) (sdktrace.SpanProcessor, error) {
		exp, err := otlp.NewTraceExporter(ctx, opts...)
		return otlp.NewSpanProcessor(exp), err
	},
	"the SDK's processor": func(ctx context.Context, opts ...otlp.Option) (sdktrace.SpanProcessor, error) {
		exp, err := otlp.NewTraceExporter(ctx, opts...)
		return sdktrace.NewBatchSpanProcessor(exp), err
	},
	"otlptrace": func(ctx context.Context, opts ...otlp.Option) (sdktrace.SpanProcessor, error) {
		exp, err := otlptrace.New(ctx, official.NewClient(opts...))
		return otlp.NewSpanProcessor(exp), err
	},
}

func TestOnlyTheSpansOfExportsThatWentWrongAreSent(t *testing.T) {
	const call, attempt = "otlp.export.logs", telemetry.AttemptSpan
	for _, tc := range []struct {
		name  string
		reply otlptest.Reply
		opt   otlp.Option
		// recorded and sent are the spans of one export of logs.
		recorded, sent []string
	}{
		{"a success", otlptest.Accept(), otlp.WithoutJitter(), []string{call, attempt}, nil},
		{"the option", otlptest.Accept(), otlp.WithExportedSuccessSpans(), []string{call, attempt}, []string{call, attempt}},
		{"a retry", otlptest.Throttle(time.Second), otlp.WithoutJitter(), []string{call, attempt, attempt}, []string{call, attempt, attempt}},
		{"a loss", otlptest.Partial(1, "too old"), otlp.WithoutJitter(), []string{call, attempt}, []string{call, attempt}},
	} {
		for path, newProcessor := range spanPaths {
			t.Run(fmt.Sprint(tc.name, "/", path), func(t *testing.T) {
				check.InBubble(t, func(t *testing.T) {
					collector, err := otlptest.Start(otlptest.InMemory())
					check.NoError(t, err)
					defer collector.Stop()
					recorder := tracetest.NewSpanRecorder()
					provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
					opts := []otlp.Option{otlp.WithEndpoint("http://collector"), otlp.WithTracerProvider(provider), otlp.WithoutGaps(),
						otlp.WithHTTPClient(&http.Client{Transport: &http.Transport{DialContext: collector.Dial}})}
					processor, err := newProcessor(t.Context(), append(opts, tc.opt)...)
					check.NoError(t, err)
					provider.RegisterSpanProcessor(processor)
					logs, err := otlp.NewLogExporter(t.Context(), opts...)
					check.NoError(t, err)

					collector.Script(tc.reply)
					_ = logs.Export(t.Context(), make([]sdklog.Record, 2)) // a loss is an error
					time.Sleep(time.Minute)
					var recorded []string
					for _, span := range recorder.Ended() {
						recorded = append(recorded, span.Name())
					}
					check.Equal(t, "recorded", slices.Sorted(slices.Values(recorded)), tc.recorded)
					check.Equal(t, "sent", sentSpanNames(collector), tc.sent)

					// The program's calls are its own data, even if they succeed at once.
					_, _ = resilience.Attempt(t.Context(), resilience.Tries(1), func(context.Context) (int, error) { return 0, nil },
						resilience.WithTracerProvider(provider), resilience.WithName("query"))
					time.Sleep(time.Minute)
					check.Equal(t, "the program's call is sent", slices.Contains(sentSpanNames(collector), "query"), true)
					check.Equal(t, "the span of its export is sent", slices.Contains(sentSpanNames(collector), "otlp.export.traces"), tc.name == "the option")
					check.NoError(t, logs.Shutdown(t.Context()))
					check.NoError(t, provider.Shutdown(t.Context()))
				})
			})
		}
	}
}

func sentSpanNames(collector *otlptest.Collector) (names []string) {
	for _, req := range collector.Requests() {
		for _, res := range req.Traces.ResourceSpans().All() {
			for _, scope := range res.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					names = append(names, span.Name())
				}
			}
		}
	}
	slices.Sort(names)
	return names
}
