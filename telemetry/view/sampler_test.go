package view_test

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
)

// seededIDs gives the same IDs on every run, and so the same samples.
type seededIDs struct{ *rand.Rand }

func newSeededIDs() seededIDs { return seededIDs{rand.New(rand.NewPCG(1, 2))} }

func (g seededIDs) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	binary.BigEndian.PutUint64(id[8:], g.Uint64())
	return id, g.NewSpanID(ctx, id)
}

func (g seededIDs) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], g.Uint64())
	return id
}

func TestEveryRetryIsSeenAndTheApplicationStaysAtOnePercent(t *testing.T) {
	const requests = 2000
	// run returns the recorder, and the application's spans that were exported.
	run := func(t *testing.T, sampler sdktrace.Sampler) (r *fixture, exported []string) {
		check.InBubble(t, func(*testing.T) {
			rec, backend := view.NewRecorder(view.WithMaxBytes(64<<20)), tracetest.NewInMemoryExporter()
			r = &fixture{rec, t, sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler), sdktrace.WithIDGenerator(newSeededIDs()),
				sdktrace.WithSpanProcessor(rec), sdktrace.WithSyncer(backend))}
			app := r.tp.Tracer("app")
			breaker := resilience.NewBreaker(1, time.Millisecond, r.named("guard")...)
			for range requests {
				ctx, request := app.Start(context.Background(), "request")
				results := []error{errBusy, nil}
				_, _ = resilience.Attempt(ctx, resilience.Tries(2), func(ctx context.Context) (_ int, err error) {
					if trace.SpanContextFromContext(ctx).IsSampled() != request.SpanContext().IsSampled() {
						t.Error("the sampled flag that goes downstream differs from the request's")
					}
					_, query := app.Start(ctx, "query")
					defer query.End()
					err, results = results[0], results[1:]
					return 0, err
				}, r.named("db", resilience.WithBreaker(breaker))...)
				request.End()
			}
			for _, s := range backend.GetSpans() {
				if s.InstrumentationScope.Name == "app" {
					exported = append(exported, s.Name+" "+s.SpanContext.SpanID().String())
				}
			}
		})
		return r, exported
	}

	onePercent := sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0.01))
	_, want := run(t, onePercent)
	r, got := run(t, view.Sampler(onePercent))
	check.Equal(t, "the application's spans", got, want)
	sampled := len(got) / 3
	if sampled < requests/200 || sampled > requests/50 {
		t.Errorf("%d of %d requests were sampled", sampled, requests)
	}

	attempts, sampledCalls := 0, 0
	for _, c := range r.group("db").Calls {
		attempts += len(c.Attempts)
		if c.Sampled {
			sampledCalls++
		}
	}
	check.Equal(t, "attempts seen", attempts, 2*requests)
	check.Equal(t, "calls marked as sampled", sampledCalls, sampled)
	check.Equal(t, "transitions seen", len(r.group("guard").Transitions), 3*requests)
}

type fixedSampler sdktrace.SamplingResult

func (s fixedSampler) ShouldSample(sdktrace.SamplingParameters) sdktrace.SamplingResult {
	return sdktrace.SamplingResult(s)
}
func (fixedSampler) Description() string { return "Fixed" }

func TestSamplerDecisions(t *testing.T) {
	state, err := trace.ParseTraceState("vendor=1")
	check.NoError(t, err)
	for _, c := range []struct {
		span        string
		component   telemetry.Component
		inner, want sdktrace.SamplingDecision
	}{
		{"request", "", sdktrace.Drop, sdktrace.Drop},
		{"request", "", sdktrace.RecordOnly, sdktrace.RecordOnly},
		{telemetry.TransitionSpan, "", sdktrace.Drop, sdktrace.Drop},
		{"db", telemetry.ComponentRetry, sdktrace.Drop, sdktrace.RecordOnly},
		{"db", telemetry.ComponentRetry, sdktrace.RecordAndSample, sdktrace.RecordAndSample},
		{telemetry.AttemptSpan, telemetry.ComponentHTTP, sdktrace.Drop, sdktrace.RecordOnly},
		{telemetry.AttemptSpan, telemetry.ComponentGRPC, sdktrace.Drop, sdktrace.RecordOnly},
		{"conn", telemetry.ComponentConnection, sdktrace.Drop, sdktrace.RecordOnly},
		{"otlp", telemetry.ComponentExporter, sdktrace.Drop, sdktrace.RecordAndSample},
		{telemetry.AttemptSpan, telemetry.ComponentListener, sdktrace.RecordOnly, sdktrace.RecordAndSample},
		{telemetry.TransitionSpan, telemetry.ComponentBreaker, sdktrace.Drop, sdktrace.RecordAndSample},
	} {
		p := sdktrace.SamplingParameters{ParentContext: t.Context(), Name: c.span}
		if c.component != "" {
			p.Attributes = []attribute.KeyValue{telemetry.ComponentKey.String(string(c.component))}
		}
		got := view.Sampler(fixedSampler{Decision: c.inner, Tracestate: state, Attributes: make([]attribute.KeyValue, 1)}).ShouldSample(p)
		check.Equal(t, c.span+" "+string(c.component), got.Decision, c.want)
		check.Equal(t, "trace state", got.Tracestate.String(), "vendor=1")
		check.Equal(t, "attributes", len(got.Attributes), 1)
	}
	contains(t, view.Sampler(nil).Description(), "Holdfast{ParentBased{root:AlwaysOnSampler")
}

func TestWithoutASamplerTheVariablesChoose(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "traceidratio")
	t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0")
	_, span := sdktrace.NewTracerProvider(sdktrace.WithSampler(view.Sampler(nil))).Tracer("app").Start(t.Context(), "request")
	check.Equal(t, "the application's span is recorded", span.IsRecording(), false)
}
