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
	"github.com/holdfast/holdfast/internal/otlp/spool"
	"github.com/holdfast/holdfast/internal/otlp/wire"
)

var errStalled = errors.New("gave up")

// A sender delivers batches as an exporter does, with its retries, pauses and
// splitting, but keeps none of them: its caller learns what became of each.
type sender struct {
	pipeline *delivery.Pipeline
	wire     *watchedWire
	// ctx ends when the command is interrupted, or the sender gives up.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// newSender uses no fallback, so that the data goes only where it was told to.
// It calls onFailure for the first of each run of failures.
func newSender(ctx context.Context, cfg config.Settings, t tenant, patience time.Duration, onFailure func(error)) (*sender, error) {
	cfg.Fallbacks = nil
	cfg.Primary.Headers, cfg.Primary.NeedsHeaders = maps.Clone(cfg.Primary.Headers), len(t) > 0
	maps.Copy(cfg.Primary.Headers, t)
	// What does not arrive stays in the spool, so there is no loss to tell the backend of.
	cfg.NoQueue, cfg.NoGaps, cfg.InMemory, cfg.Store.SpoolDir, cfg.Store.QueueBytes = true, true, nil, "", math.MaxInt32
	// A partial success would not say which of a request's batches it is about.
	cfg.Schedule.Merge, cfg.Schedule.ReplaySpeed = false, 0
	// These bound a call with all its retries, which the watchdog does instead. Each
	// attempt keeps the destination's own timeout.
	const noLimit = 365 * 24 * time.Hour
	cfg.Destination.AttemptTimeout, cfg.Store.MaxAge = noLimit, noLimit

	s := new(sender)
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	var err error
	s.pipeline, err = exporter.Open(&cfg, func(d *config.Destination) (wire.Wire, error) {
		w, err := exporter.Dial(d)
		if err != nil {
			return nil, err
		}
		s.wire = &watchedWire{Wire: w, patience: patience, longestPause: d.Backend.HintCeiling, onFailure: onFailure}
		s.wire.watchdog = time.AfterFunc(patience, func() { s.cancel(errStalled) })
		return s.wire, nil
	})
	if err != nil {
		s.cancel(nil)
		return nil, err
	}
	return s, nil
}

// deliver returns the items that the backend has taken, and an error unless that is all of
// them. It is safe for concurrent use.
func (s *sender) deliver(batch encode.Payload) (spool.Ranges, error) {
	arrived, err := s.pipeline.Deliver(s.ctx, batch)
	if loss, ok := errors.AsType[*ledger.LossError](err); ok {
		return arrived, loss // without the name of an exporter that the user never made
	}
	return arrived, err
}

// close returns an error if the sender gave up. No call of deliver may be running.
func (s *sender) close() error {
	s.cancel(nil)
	_ = s.pipeline.Shutdown(s.ctx, nil) // it holds no batch, and deliver has returned the error of each
	if errors.Is(context.Cause(s.ctx), errStalled) {
		return fmt.Errorf("%w after %v without progress: %w", errStalled, s.wire.patience, s.wire.lastFailure())
	}
	return nil
}

// A watchedWire resets its watchdog timer whenever a request gets a final response.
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
	case result.Verdict == wire.Accepted || result.Final:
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
