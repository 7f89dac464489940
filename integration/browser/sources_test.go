package browser_test

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
	"github.com/holdfast/holdfast/transport/otlp"
	"github.com/holdfast/holdfast/transport/otlp/otlptest"
)

// recording returns a provider whose spans go to the recorder alone.
func recording(rec *view.Recorder) *sdktrace.TracerProvider {
	return sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(rec))
}

func startBackend(t *testing.T) *otlptest.Collector {
	backend, err := otlptest.Start()
	check.NoError(t, err)
	t.Cleanup(backend.Stop)
	return backend
}

// export starts a watched exporter named "traces", and returns a function that
// gives it a batch of 10 spans. It sends nothing else, which keeps the counts round.
func export(t *testing.T, rec *view.Recorder, backend *otlptest.Collector, opts ...otlp.Option) (sendBatch func()) {
	exp, err := otlp.NewTraceExporter(t.Context(), append([]otlp.Option{
		otlp.WithEndpoint(backend.Addr()), otlp.WithInsecure(), otlp.WithName("traces"),
		otlp.WithTracerProvider(recording(rec)), otlp.WithoutJitter(), otlp.WithoutGaps(), otlp.WithFlushPatience(time.Millisecond),
	}, opts...)...)
	check.NoError(t, err)
	rec.Watch(exp)
	app := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(
		otlp.NewSpanProcessor(exp, sdktrace.WithMaxExportBatchSize(10), sdktrace.WithBatchTimeout(time.Hour))))
	t.Cleanup(func() { _ = app.Shutdown(context.Background()) }) // a test may leave its backend down
	return func() {
		for range 10 {
			_, span := app.Tracer("app").Start(t.Context(), "work")
			span.End()
		}
	}
}

// A staged exporter reports what a test gives it, for the states that a real one
// takes minutes to reach.
type staged struct {
	status atomic.Pointer[telemetry.Status]
	past   telemetry.History
}

func stage(rec *view.Recorder, status telemetry.Status, past telemetry.History) *staged {
	s := &staged{past: past}
	s.set(status)
	rec.Watch(s)
	return s
}

// set fills in a healthy exporter named "traces" where status does not say otherwise.
func (s *staged) set(status telemetry.Status) {
	status.Name, status.State = cmp.Or(status.Name, "traces"), cmp.Or(status.State, telemetry.StateHealthy)
	status.Component = telemetry.ComponentExporter
	s.status.Store(&status)
}

func (s *staged) Status() telemetry.Status   { return *s.status.Load() }
func (s *staged) History() telemetry.History { return s.past }

const attemptLength = 2 * time.Millisecond

// history writes spans with times in the past.
type history struct {
	t      *testing.T
	tracer trace.Tracer
}

func newHistory(t *testing.T, rec *view.Recorder) history {
	return history{t, record.NewTracer(recording(rec))}
}

func (h history) source(name string) *record.Source {
	return &record.Source{Name: name, Component: telemetry.ComponentRetry, Tracer: h.tracer}
}

// call records a call that fails before each wait, and then succeeds.
func (h history) call(name string, at time.Time, waits ...time.Duration) {
	c := record.Call{Source: h.source(name)}
	c.Begin(h.t.Context(), at)
	for _, wait := range waits {
		c.BeginAttempt(at)
		at = at.Add(attemptLength)
		c.EndAttempt(&record.Result{
			Err: record.Typed("503", errors.New("busy")), At: at,
			Wait: record.Wait{Curve: time.Second, Chosen: wait, Source: telemetry.WaitServer},
		})
		at = at.Add(wait)
	}
	c.BeginAttempt(at)
	at = at.Add(attemptLength)
	c.EndAttempt(&record.Result{At: at})
	c.End(telemetry.OutcomeOK, nil, at)
}

// repeat calls f at intervals, until stop is called or the test ends.
func repeat(t *testing.T, every time.Duration, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(every) {
			f()
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}
