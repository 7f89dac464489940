package spoolcmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/otlp/config"
	"github.com/holdfast/holdfast/internal/otlp/delivery"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/exporter"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

var (
	errStalled = errors.New("gave up")
	errWebPage = errors.New("the answer is a web page, so this is no OTLP endpoint")
)

// A courier delivers batches as an exporter does, with its retries, pauses and
// splitting, but keeps none of them: its caller learns what became of each.
type courier struct {
	pipeline *delivery.Pipeline
	wire     *watchedWire
	// ctx ends when the command is interrupted, or the courier gives up.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// newCourier uses no fallback, so that the data goes only where it was told to.
// onFailure hears of the first of each run of failures.
func newCourier(ctx context.Context, s config.Settings, t tenant, patience time.Duration, onFailure func(error)) (*courier, error) {
	s.Fallbacks = nil
	s.Primary.Headers, s.Primary.NeedsHeaders = maps.Clone(s.Primary.Headers), len(t) > 0
	maps.Copy(s.Primary.Headers, t)
	// What does not arrive stays in the spool, and so is no gap.
	s.NoQueue, s.NoGaps, s.InMemory, s.Store.SpoolDir, s.Store.QueueBytes = true, true, nil, "", math.MaxInt32
	// A partial success would not say which of a request's batches it is about.
	s.Schedule.Merge = false
	// These bound a call with all its retries, which the watchdog does instead. Each
	// attempt keeps the destination's own timeout.
	const noLimit = 365 * 24 * time.Hour
	s.Destination.AttemptTimeout, s.Store.MaxAge = noLimit, noLimit

	c := new(courier)
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	var err error
	c.pipeline, err = exporter.Open(&s, func(d *config.Destination) (wire.Wire, error) {
		w, err := exporter.Dial(d)
		if err != nil {
			return nil, err
		}
		c.wire = &watchedWire{Wire: w, patience: patience, longestPause: d.Backend.HintCeiling, onFailure: onFailure}
		c.wire.watchdog = time.AfterFunc(patience, func() { c.cancel(errStalled) })
		return c.wire, nil
	})
	if err != nil {
		c.cancel(nil)
		return nil, err
	}
	return c, nil
}

// deliver returns nil if the backend has taken every item. It is safe for
// concurrent use.
func (c *courier) deliver(batch encode.Payload) error {
	err := c.pipeline.Export(c.ctx, batch)
	if loss, ok := errors.AsType[*ledger.LossError](err); ok {
		return loss // without the name of an exporter that the user never made
	}
	return err
}

// close says if the courier gave up. No call of deliver may be running.
func (c *courier) close() error {
	c.cancel(nil)
	_ = c.pipeline.Shutdown(c.ctx, nil) // it holds no batch, and deliver has told of each
	if errors.Is(context.Cause(c.ctx), errStalled) {
		return fmt.Errorf("%w after %v without progress: %w", errStalled, c.wire.patience, c.wire.lastFailure())
	}
	return nil
}

// A watchedWire holds back its watchdog for as long as requests get final answers.
type watchedWire struct {
	wire.Wire
	patience, longestPause time.Duration
	onFailure              func(error)
	watchdog               *time.Timer

	mu sync.Mutex
	// failure is the latest since the last final answer, and paused says that a pause
	// has been granted since then.
	failure error
	paused  bool
	closed  bool
}

func (w *watchedWire) Send(ctx context.Context, r wire.Request) wire.Result {
	result := w.Wire.Send(ctx, r)
	// A backend's user interface answers 200 to anything, and would empty the spool.
	if result.WebPage {
		result.Verdict, result.Err = wire.NotNow, errWebPage
	}
	if !errors.Is(ctx.Err(), context.Canceled) && w.watch(&result) {
		w.onFailure(result.Err)
	}
	return result
}

// watch reports whether result begins a run of failures.
func (w *watchedWire) watch(result *wire.Result) (first bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.closed:
		return false
	case !result.Verdict.Retryable():
		w.failure, w.paused = nil, false
		w.watchdog.Reset(w.patience)
		return false
	case result.Hint > 0 && !w.paused:
		// Only one pause is waited out, or a backend could keep the command for ever.
		// The extra quarter is for the jitter on it.
		w.paused = true
		w.watchdog.Reset(w.patience + min(result.Hint, w.longestPause)*5/4)
	}
	first, w.failure = w.failure == nil, result.Err
	return first
}

func (w *watchedWire) lastFailure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure == nil {
		return errors.New("no answer")
	}
	return w.failure
}

func (w *watchedWire) Close() error {
	w.mu.Lock()
	w.closed = true
	w.watchdog.Stop()
	w.mu.Unlock()
	return w.Wire.Close()
}
