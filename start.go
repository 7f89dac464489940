package holdfast

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast/internal/otlp/flush"
	"github.com/holdfast/holdfast/internal/otlp/journal"
	"github.com/holdfast/holdfast/telemetry"
	"github.com/holdfast/holdfast/telemetry/view"
)

// Telemetry is what [Start] has set up. It is safe for concurrent use.
type Telemetry struct {
	recorder *view.Recorder
	flushes  steps
	stops    steps
	// page is nil unless HOLDFAST_PAGE is served.
	page *page
	// crashOutput is nil unless the runtime's crash output is kept.
	crashOutput *journal.Stream

	stopping atomic.Bool
	stopped  chan struct{}
}

// Start installs the global tracer, meter and logger providers and the propagator, with
// holdfast's exporters and processors and a recorder that watches them. Call it once,
// in place of any other setup, and call [Telemetry.Shutdown] before the program exits.
// It does not connect or wait for the backend, and ctx may end once it has returned.
//
// The OTEL_* and HOLDFAST_* variables configure it, as the module's
// docs/reference/start.md lists. One that it cannot serve is reported and ignored.
// Reports go to standard error, even if package slog is bridged to OpenTelemetry,
// unless the program has called [otel.SetErrorHandler].
//
// With a spool, the next start sends what the program held when it died: its last spans
// and log records, its open spans, and the runtime's crash output. See [WithoutCrashOutput].
//
// It fails only on an exporter's option or on TLS settings that cannot be used. Nothing
// is then running or installed, and the Telemetry that it returns does nothing.
func Start(ctx context.Context, opts ...Option) (*Telemetry, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	t := &Telemetry{recorder: view.NewRecorder(), stopped: make(chan struct{})}
	restoreHandler := reportToStderr()
	if !sdkDisabled() {
		if err := t.installProviders(ctx, &o); err != nil {
			restoreHandler()
			return t, err
		}
	}
	otel.SetTextMapPropagator(propagatorFromEnv())
	t.page = servePage(t.Handler())
	return t, nil
}

// installProviders opens the exporters first, since nothing after that can fail.
func (t *Telemetry) installProviders(ctx context.Context, o *options) error {
	reportUnsupported()
	defer cleanSDKVariables()()
	res := newResource(ctx, o.resources)
	exp, err := openExporters(ctx, spoolOwner(res), o.exporter)
	if err != nil {
		return err
	}
	t.recorder.Watch(exp.traces, exp.metrics, exp.logs)
	t.installMeters(o, res, exp)
	t.installTracers(o, res, exp)
	t.installLoggers(o, res, exp)
	if exp.logs != nil && !o.noCrashOutput {
		t.crashOutput = exp.logPipeline.KeepCrashOutput(res)
	}
	return nil
}

// Handler returns the live page, which shows the exporters and every retry. It has no
// authentication, so serve it on a private port. See [view.Recorder.Handler].
func (t *Telemetry) Handler() http.Handler { return t.recorder.Handler() }

// Watch adds listeners, breakers or other exporters to the page, until stop is called.
func (t *Telemetry) Watch(reporters ...telemetry.Reporter) (stop func()) {
	return t.recorder.Watch(reporters...)
}

// ForceFlush sends what all three signals hold, at once. The error counts what remains.
func (t *Telemetry) ForceFlush(ctx context.Context) error { return t.flushes.run(ctx) }

// Shutdown flushes and stops all three signals at once, so that each has all the time
// of ctx, and then the page. Pass a fresh context: with one that has ended, nothing
// more is sent. With a deadline it keeps trying until then, unless the exporters have
// WithFlushPatience. Any loss is in the error, and is also reported.
//
// Later calls wait for the first, and return nil.
func (t *Telemetry) Shutdown(ctx context.Context) error {
	if t.stopping.Swap(true) {
		select {
		case <-t.stopped:
		case <-ctx.Done():
		}
		return nil
	}
	defer close(t.stopped)
	defer releaseCrashOutput(t.crashOutput)
	return errors.Join(t.stops.run(flush.WholeDeadline(ctx)), t.page.close())
}

// steps run side by side, so that one that is stuck takes no time from the others.
type steps []func(context.Context) error

func (s steps) run(ctx context.Context) error {
	errs := make([]error, len(s))
	var wg sync.WaitGroup
	for i, step := range s {
		wg.Go(func() { errs[i] = step(ctx) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
