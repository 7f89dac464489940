// Package delivery connects the parts under every exporter. It knows bytes and
// item counts, not signals or protocols, and leaves the decisions to the parts.
//
// A batch goes one way:
//
//	intake → queue (store, scheduler) → sender (destination, wire) → queue (ledger)
//
// One lock guards all of their state. No I/O and none of the application's code
// runs under it. An idle pipeline has no goroutine.
package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/holdfast/holdfast/internal/otlp/backend"
	"github.com/holdfast/holdfast/internal/otlp/encode"
	"github.com/holdfast/holdfast/internal/otlp/ledger"
	"github.com/holdfast/holdfast/internal/otlp/ledger/forecast"
	"github.com/holdfast/holdfast/internal/otlp/observe"
	"github.com/holdfast/holdfast/internal/otlp/schedule"
	"github.com/holdfast/holdfast/internal/otlp/store"
	"github.com/holdfast/holdfast/internal/otlp/wire"
	"github.com/holdfast/holdfast/internal/otlp/worker"
	"github.com/holdfast/holdfast/internal/record"
	"github.com/holdfast/holdfast/resilience"
	"github.com/holdfast/holdfast/telemetry"
)

// Errors that package otlp exports, and documents.
var (
	ErrQueued     = errors.New("still queued")
	ErrNotSpooled = errors.New("not on disk")
	ErrShutdown   = errors.New("exporter is shut down")
)

// Config is a pipeline's settings. All must be valid: package config has the
// defaults and the checks.
type Config struct {
	Signal *encode.Signal
	Source record.Source

	Destination backend.Config
	Schedule    schedule.Config
	Store       store.Config

	Limiter       *resilience.Limiter
	AnswerWait    time.Duration
	FlushPatience time.Duration
	NoQueue       bool
	NoGaps        bool
	// QuickFullBatches lets the call of a full batch return before AnswerWait.
	QuickFullBatches bool
	// SpoolOrRefuse is for callers that keep what is not taken, and have no spans of
	// the exporter's own. A batch then never waits in memory alone.
	SpoolOrRefuse bool
	FlightLimit   *FlightLimit
}

// Pipeline delivers one signal's batches. It is safe for concurrent use.
type Pipeline struct {
	cfg     Config
	monitor monitor
	queue   queue
	intake  intake
	sender  sender
	flusher flusher
	keeper  keeper
	gaps    gapSender
	outlook outlook

	stopSending context.CancelFunc
	done        chan struct{} // closed when Shutdown has finished
}

// A Target is one of a pipeline's destinations.
type Target struct {
	Name string
	// Server holds its address, as attributes.
	Server []attribute.KeyValue
	Config backend.Config
	Wire   wire.Wire
}

// New returns a pipeline that owns the targets' wires, and starts to send what
// its spool holds. The targets are in order of preference.
func New(cfg Config, targets []Target) (*Pipeline, error) {
	var destinations []*backend.Destination
	var shown []observe.Destination
	for _, t := range targets {
		destinations = append(destinations, backend.New(t.Config, t.Wire))
		shown = append(shown, observe.Destination{Name: t.Name, Server: t.Server, BreakerFailures: t.Config.BreakerFailures})
	}
	group := backend.NewGroup(destinations...)
	p := &Pipeline{cfg: cfg, done: make(chan struct{})}
	maxAttempts, attemptsLimited := cfg.Schedule.Policy.MaxAttempts()
	observer := observe.New(observe.Config{
		Signal: cfg.Signal, Source: cfg.Source, Destinations: shown, MaxAttempts: maxAttempts, QueueBytes: cfg.Store.QueueBytes,
		Outlook: p.outlook.expected,
	})
	stored, err := store.Open(cfg.Store, &p.keeper, observer.Reports.Warn)
	if err != nil {
		return nil, errors.Join(err, group.Close())
	}
	life, stop := context.WithCancel(context.Background())

	p.stopSending, p.monitor.advance = stop, p.advance
	p.queue = queue{
		store: stored, scheduler: schedule.New(cfg.Schedule, stored.Horizon), ledger: new(ledger.Ledger), observer: observer,
		gaps: gaps{off: cfg.NoGaps, store: stored, warn: observer.Reports.Warn}, forecaster: forecast.New(attemptsLimited, time.Now()),
	}
	p.intake = intake{
		cfg: &p.cfg, monitor: &p.monitor, queue: &p.queue, sender: &p.sender, stopped: life.Done(), calls: map[*call]struct{}{},
		gather: gatherClock{remainders: cfg.Signal == encode.Logs}, admission: admission{store: stored},
	}
	p.sender = sender{
		cfg: &p.cfg, monitor: &p.monitor, queue: &p.queue, destinations: group, life: life, completed: p.completed,
		tokens: tokenFetcher{limiter: cfg.Limiter, monitor: &p.monitor},
	}
	p.flusher = flusher{cfg: &p.cfg, monitor: &p.monitor, queue: &p.queue, sender: &p.sender}
	p.keeper = keeper{monitor: &p.monitor, queue: &p.queue, destinations: group}
	p.gaps = gapSender{cfg: &p.cfg, monitor: &p.monitor, queue: &p.queue, sender: &p.sender}
	p.outlook = outlook{queue: &p.queue, destinations: group, admission: &p.intake.admission, noQueue: cfg.NoQueue}

	observer.Start(p.backlog)
	p.monitor.update(stored.Start)
	return p, nil
}

// advance acts on the state as it is. It follows every change.
func (p *Pipeline) advance(now time.Time) (next time.Time) {
	stopped := p.sender.life.Err() != nil
	if !stopped {
		next = p.queue.store.Expire(now)
		next = earliest(next, p.gaps.dispatch(now))
		next = earliest(next, p.sender.dispatch(len(p.flusher.calls) > 0, now))
		p.queue.store.Trim()
	}
	next = earliest(next, p.keeper.dispatch(now))
	p.outlook.sample(now)
	health := p.queue.observer.Refusals[p.sender.destinations.ActiveIndex()].Include(p.sender.destinations.Health())
	nextReport := p.queue.observer.Reports.Publish(health, p.queue.ledger.Counts().Queued, stopped, now)
	if stopped {
		return time.Time{}
	}
	return earliest(next, nextReport)
}

// completed tells those who wait of a request's result.
func (p *Pipeline) completed(r *request, result *wire.Result, now time.Time) {
	if result.Verdict.Retryable() {
		p.intake.failed(r.batches, result)
	}
	p.flusher.completed(r, result, now)
}

// Signal returns the signal that the pipeline carries.
func (p *Pipeline) Signal() *encode.Signal { return p.cfg.Signal }

// Export takes a batch. While the backend is healthy it waits for the answer.
// The error says what was lost of this batch before it returned, or that the
// batch could not be spooled.
func (p *Pipeline) Export(ctx context.Context, payload encode.Payload) error {
	return p.named(p.intake.take(ctx, payload, false))
}

// ExportOwn takes a batch of the exporters' own spans, and does not wait. Sending
// the last batch causes such spans, so those that come too late are no loss.
func (p *Pipeline) ExportOwn(payload encode.Payload) {
	if payload.Items+payload.Skipped > 0 {
		_ = p.intake.take(context.Background(), payload, false)
	}
}

// Expect counts an item that a processor has taken as queued.
func (p *Pipeline) Expect() { p.queue.ledger.Expect(1) }

// HandOver takes a batch of expected items without waiting for the answer,
// unless there is no queue. Until Shutdown its problems are reported, not
// returned, because a processor would pass every one of them on.
func (p *Pipeline) HandOver(ctx context.Context, payload encode.Payload) error {
	err := p.intake.take(ctx, payload, true)
	if errors.Is(err, ErrNotSpooled) {
		p.queue.observer.Reports.Warn(err)
		return nil
	}
	return p.named(err)
}

// Drop counts items that were lost before they could be queued, and reports
// the loss.
func (p *Pipeline) Drop(items int, cause error) {
	p.monitor.update(func(time.Time) { p.queue.loseUnqueued(ledger.Dropped(items, cause), nil) })
}

// Flush calls feed, if it is not nil. Then it sends the backlog without the
// usual waits. The error counts what was lost meanwhile and what remains.
func (p *Pipeline) Flush(ctx context.Context, feed Feed) (err error) {
	var closed bool
	p.monitor.locked(func(time.Time) { closed = p.intake.closed })
	if closed {
		return nil
	}
	f := p.flusher.begin(ctx, feed, false)
	reason := p.drain(ctx, f)
	p.monitor.update(func(time.Time) { p.queue.store.Hurry() })
	p.awaitIdle(func() bool { return !p.queue.store.Writing() })
	p.monitor.locked(func(time.Time) {
		if err = p.flusher.end(f); reason != nil {
			err = errors.Join(err, fmt.Errorf("%d %s %w: %w", p.queue.ledger.Counts().Queued, p.cfg.Signal.Noun, ErrQueued, reason))
		}
	})
	err = errors.Join(err, p.queue.store.Syncer.Sync(ctx))
	ctx, cancel := context.WithTimeout(ctx, worker.Grace)
	defer cancel()
	p.queue.observer.CatchUp(ctx)
	return p.named(err)
}

// drain sends the batches that f waits for and then the gaps, or returns why it
// stopped.
func (p *Pipeline) drain(ctx context.Context, f *flushCall) error {
	p.monitor.locked(p.gaps.giveWay)
	reason := p.flusher.drain(ctx, f)
	if reason == nil {
		p.gaps.flush(ctx)
	}
	return reason
}

// Shutdown flushes as Flush does, and then stops for good. What remains stays
// in the spool, or is dropped. The error counts what was lost meanwhile.
//
// Later calls wait for the first and return nil.
func (p *Pipeline) Shutdown(ctx context.Context, feed Feed) (err error) {
	f := p.flusher.begin(ctx, feed, true)
	var again bool
	p.monitor.locked(func(time.Time) {
		again, p.intake.closed = p.intake.closed, true
		if again {
			_ = p.flusher.end(f) // the first call tells of the losses
		} else {
			f.upTo = p.queue.store.LastID()
		}
	})
	if again {
		select {
		case <-p.done:
		case <-ctx.Done():
		}
		return nil
	}
	defer close(p.done)
	reason := cmp.Or(p.drain(ctx, f), ErrShutdown)

	left := p.stop()
	left.write(ctx, p.queue.store.Syncer)
	p.monitor.update(func(now time.Time) {
		left.settle(&p.queue, record.Typed("shutdown", fmt.Errorf("at shutdown: %w", reason)), now)
		err = p.flusher.end(f)
	})
	closeErr := errors.Join(p.sender.destinations.Close(), p.queue.store.Syncer.Close(ctx))
	p.queue.observer.Close()
	return errors.Join(p.named(err), p.named(closeErr))
}

// stop cancels the requests in flight, and waits for them, for the export calls,
// which may be writing to the spool, and for the store's last tasks.
func (p *Pipeline) stop() (left *leftovers) {
	p.monitor.update(func(time.Time) {
		p.sender.cancelAll()
		p.stopSending()
	})
	p.awaitIdle(func() bool { return p.sender.idle() && p.gaps.idle() && len(p.intake.calls) == 0 })
	p.monitor.update(func(time.Time) { p.queue.store.Stop() })
	p.awaitIdle(func() bool { return !p.queue.store.Busy() })
	p.monitor.locked(func(time.Time) { p.keeper.closed, left = true, collectLeftovers(&p.queue) })
	return left
}

// awaitIdle waits until idle, which is called under the lock, returns true, or for
// a grace period.
func (p *Pipeline) awaitIdle(idle func() bool) {
	until := time.Now().Add(worker.Grace)
	p.monitor.await(context.Background(), func(now time.Time) time.Time {
		if idle() || !now.Before(until) {
			return time.Time{}
		}
		return until
	})
}

// Stats returns the ledger's counts.
func (p *Pipeline) Stats() (items telemetry.Items) {
	p.monitor.locked(func(time.Time) { items = p.queue.ledger.Counts() })
	return items
}

func (p *Pipeline) backlog() (b record.Backlog) {
	p.monitor.locked(func(time.Time) {
		b.Items = p.queue.ledger.Counts().Queued
		b.MemoryBytes, b.DiskBytes = p.queue.store.Used()
		b.MemoryLimit, b.DiskLimit = p.queue.store.Limits()
		b.Oldest = p.queue.store.Oldest()
	})
	return b
}

// Status returns the pipeline's present state.
func (p *Pipeline) Status() telemetry.Status {
	var group backend.Snapshot
	var reasons ledger.Reasons
	var queued telemetry.Status
	p.monitor.locked(func(now time.Time) {
		group, reasons = p.sender.destinations.Snapshot(now), p.queue.ledger.Reasons()
		for i, health := range group.Health {
			group.Health[i] = p.queue.observer.Refusals[i].Include(health)
		}
		queued.Items, queued.SetAside = p.queue.ledger.Counts(), p.queue.store.Rejected()
		p.outlook.sample(now)
		queued.Queue, queued.Forecast, _ = p.outlook.expected(now)
	})
	stopped := p.sender.life.Err() != nil
	status := p.queue.observer.Status(group, stopped, time.Now())
	status.Items, status.Queue, status.SetAside, status.Losses = queued.Items, queued.Queue, queued.SetAside, reasons.Describe()
	if !stopped {
		status.Forecast = queued.Forecast
	}
	return status
}

// History returns the pipeline's last hour.
func (p *Pipeline) History() (history telemetry.History) {
	p.monitor.locked(func(now time.Time) {
		p.outlook.sample(now)
		history = p.outlook.history.Snapshot()
	})
	return history
}

func (p *Pipeline) named(err error) error { return observe.Named(p.cfg.Source.Name, err) }
